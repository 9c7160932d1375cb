#include "shim/config/config_file.h"

#include "shim/config/config_lines.h"
#include "shim/config/names.h"
#include "shim/config/printable.h"

namespace hbmshim::config {
namespace {

// Naming the wrong file should not fill the screen.
constexpr std::size_t kMostErrors = 10;

void anchor_beside(const std::string& file, std::string& path) {
  const std::size_t slash = file.rfind('/');
  if (slash != std::string::npos && !path.empty() && !path.starts_with('/'))
    path.insert(0, file, 0, slash + 1);
}

void apply_line(const ConfigLine& line, const std::string& path, Loaded& loaded) {
  const std::string place = printable(path) + ":" + std::to_string(line.number) + ": ";
  if (!line.fault.empty()) {
    loaded.errors.push_back(place + "cannot read " + in_quotes(line.text) + "; " + std::string(line.fault));
    return;
  }
  const SettingSpec* setting = find_setting(line.key);
  if (setting == nullptr && resembles_limit(line.key)) {
    loaded.errors.push_back(place + in_quotes(line.key) +
                            " is not a setting; a limit is set with the key limit");
    return;
  }
  if (setting == nullptr) {
    loaded.warnings.push_back(place + in_quotes(line.key) +
                              " is not a setting and is ignored; the nearest is " +
                              nearest_setting(line.key).key());
    return;
  }
  // A template that was left unfilled must not mean no limit.
  if (line.value.empty() && !setting->is_limit()) return;

  if (setting->path == &Settings::config_file) {
    loaded.errors.push_back(place + "a config file cannot name another; set " + kConfigVariable + " instead");
  } else if (!setting->parse(line.value, loaded.settings)) {
    loaded.errors.push_back(place + setting->refusal(line.key, line.value));
  } else if (setting->path != nullptr) {
    anchor_beside(path, loaded.settings.*setting->path);
  }
}

}  // namespace

void apply_config(std::string_view text, const std::string& path, Loaded& loaded) {
  for (const ConfigLine& line : split_config(text)) {
    if (loaded.errors.size() >= kMostErrors) return;
    apply_line(line, path, loaded);
  }
}

}  // namespace hbmshim::config
