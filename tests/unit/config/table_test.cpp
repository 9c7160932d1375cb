#include "shim/config/table.h"

#include <gtest/gtest.h>

#include <fstream>
#include <string>
#include <vector>

#include "shim/config/names.h"

namespace hbmshim::config {
namespace {

std::string documented_row(const SettingSpec& setting) {
  const std::string key = setting.path == &Settings::config_file ? "" : setting.key() + " ";
  return "| " + std::string(setting.variable) + " | " + setting.option() + " | " + key + "| " +
         std::string(setting.forms) + " | " + std::string(setting.default_text) + " | " +
         std::string(setting.help) + " |\n";
}

TEST(SettingsTable, IsTheTableInTheDocs) {
  std::ifstream page(SETTINGS_PAGE);
  ASSERT_TRUE(page) << SETTINGS_PAGE;
  std::string in_docs;
  for (std::string line; std::getline(page, line);) {
    std::erase(line, '`');
    if (line.starts_with("| HBMSHIM_")) in_docs += line + "\n";
  }

  std::string in_code;
  for (const SettingSpec& setting : all_settings()) in_code += documented_row(setting);
  EXPECT_EQ(in_docs, in_code);
}

TEST(SettingsTable, StatesTheDefaultsThatApply) {
  for (const SettingSpec& setting : all_settings()) {
    if (setting.path != nullptr || setting.key() == "group") continue;  // described in words
    Settings settings;
    EXPECT_TRUE(setting.parse(setting.default_text, settings)) << setting.variable;
    EXPECT_EQ(settings, Settings{}) << setting.variable;
  }
}

TEST(SettingNames, EverySpellingFindsItsSetting) {
  for (const SettingSpec& setting : all_settings()) {
    for (const std::string& name : {std::string(setting.variable), setting.key(), setting.option()}) {
      EXPECT_EQ(find_setting(name), &setting) << name;
      EXPECT_EQ(&nearest_setting(name), &setting) << name;
    }
  }
  for (const char* name : {"", "HBMSHIM_", "poo", "pools"}) EXPECT_EQ(find_setting(name), nullptr) << name;
}

TEST(SettingNames, TheNearestIsTheOneThatWasMeant) {
  const std::vector<std::pair<std::string, std::string>> slips = {
      {"HBMSHIM_POLL", "pool"}, {"HBMSHIM_POOL_SIZE", "pool"}, {"HBMSHIM_LOGFILE", "log_file"},
      {"log_level", "log"},     {"disabled", "disable"},       {"native", "native_above"},
      {"--free-mode", "free"},  {"config_file", "config"},     {"run_dir", "runtime_dir"},
  };
  for (const auto& [typed, meant] : slips) EXPECT_EQ(nearest_setting(typed).key(), meant) << typed;
}

}  // namespace
}  // namespace hbmshim::config
