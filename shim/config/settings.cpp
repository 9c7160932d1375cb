#include "shim/config/settings.h"

#include "shim/config/config_file.h"
#include "shim/config/names.h"
#include "shim/config/printable.h"
#include "shim/config/surroundings.h"
#include "shim/config/table.h"
#include "shim/config/text.h"
#include "shim/config/text_file.h"
#include "shim/config/values.h"

namespace hbmshim::config {
namespace {

constexpr const char* kSystemFile = "/etc/hbmshim.conf";

std::string_view variable_value(const char* name) { return unwrapped(environment_view(name)); }

void apply_system_file(const std::string& path, Loaded& loaded) {
  const TextFile file = read_text_file(path);
  if (file.is_missing) return;
  if (!file.error.empty()) loaded.errors.push_back("cannot read " + printable(path) + ": " + file.error);
  apply_config(file.text, path, loaded);
}

void apply_named_file(Loaded& loaded) {
  const std::string path(variable_value(kConfigVariable));
  if (path.empty()) return;
  const TextFile file = read_text_file(path);
  if (!file.error.empty()) {
    loaded.errors.push_back(std::string(kConfigVariable) + ": cannot read " + printable(path) + ": " +
                            file.error);
  }
  apply_config(file.text, path, loaded);
}

void apply_environment(Loaded& loaded) {
  for (const SettingSpec& setting : all_settings()) {
    const std::string_view value = variable_value(setting.variable);
    if (!value.empty() && !setting.parse(value, loaded.settings)) {
      loaded.errors.push_back(setting.refusal(setting.variable, value));
    }
  }
}

void warn_of_unknown_variables(Loaded& loaded) {
  for (const std::string& name : environment_names()) {
    if (std::string_view rest = name; !consume(rest, kVariablePrefix)) continue;
    const SettingSpec& nearest = nearest_setting(name);
    if (name == nearest.variable) continue;
    loaded.warnings.push_back(printable(name) + " is not a setting and is ignored; the nearest is " +
                              nearest.variable);
  }
}

}  // namespace

Loaded load() { return load_with_system_file(kSystemFile); }

Loaded load_with_system_file(const std::string& path) {
  Loaded loaded;
  apply_system_file(path, loaded);
  apply_named_file(loaded);
  apply_environment(loaded);
  warn_of_unknown_variables(loaded);
  return loaded;
}

bool disabled_by_environment() noexcept {
  return parse_switch(variable_value(kDisableVariable)).value_or(false);
}

}  // namespace hbmshim::config
