#include "shim/config/settings.h"

#include <unistd.h>

#include <utility>

#include "shim/config/ceiling.h"
#include "shim/config/config_file.h"
#include "shim/config/container.h"
#include "shim/config/hami.h"
#include "shim/config/job.h"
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
// Not a setting: a scheduler names in it a config file with all that the job may have.
constexpr const char* kGrantVariable = "HBMSHIM_GRANT";

void apply_system_file(const std::string& path, uid_t user, Loaded& loaded) {
  const TextFile file = read_text_file(path);
  if (file.is_missing) return;
  if (!file.error.empty()) loaded.errors.push_back("cannot read " + printable(path) + ": " + file.error);
  std::vector<PersonalLimit> personal;
  apply_config(file.text, path, loaded, &personal);
  for (const PersonalLimit& line : personal) loaded.accounts.push_back(line.account);
  loaded.settings.ceiling = choose_ceiling(std::exchange(loaded.settings.limit, {}), personal, user);
}

// Returns the path, which is empty if the variable names no file.
std::string apply_named_file(const char* variable, Loaded& loaded) {
  std::string path(setting_view(variable));
  if (path.empty() || means_off(path)) return {};
  const TextFile file = read_text_file(path);
  if (!file.error.empty()) {
    loaded.errors.push_back(std::string(variable) + ": cannot read " + printable(path) + ": " + file.error);
  }
  apply_config(file.text, path, loaded);
  return path;
}

void apply_environment(Loaded& loaded) {
  for (const SettingSpec& setting : all_settings()) {
    const std::string_view value = setting_view(setting.variable);
    if (value.empty()) continue;
    if (!setting.parse(value, loaded.settings)) {
      loaded.errors.push_back(setting.refusal(setting.variable, value));
    } else if (std::string doubt = setting.doubt(setting.variable, value); !doubt.empty()) {
      loaded.warnings.push_back(std::move(doubt));
    }
  }
}

void report_unknown_variables(Loaded& loaded) {
  for (const std::string& name : environment_names()) {
    std::string_view rest = name;
    const bool has_prefix = consume(rest, kVariablePrefix);
    if ((!has_prefix && !resembles_limit_variable(name)) || name == kJobVariable || name == kGrantVariable)
      continue;
    const SettingSpec& nearest = nearest_setting(name);
    if (name == nearest.variable) continue;
    if (!has_prefix || resembles_limit(name)) {
      loaded.errors.push_back(printable(name) + " is not a setting; a limit is set with " + kLimitVariable);
    } else {
      loaded.warnings.push_back(printable(name) + " is not a setting and is ignored; the nearest is " +
                                nearest.variable);
    }
  }
}

bool environment_disables() noexcept { return parse_switch(setting_view(kDisableVariable)).value_or(false); }

}  // namespace

Loaded load() { return load_with_system_file(kSystemFile); }

Limit ceiling_of(uid_t user) {
  Loaded loaded;
  apply_system_file(kSystemFile, user, loaded);
  return loaded.settings.ceiling;
}

Loaded load_with_system_file(const std::string& path) {
  Loaded loaded;
  Settings& settings = loaded.settings;
  apply_system_file(path, geteuid(), loaded);
  const Settings system = settings;

  // Anybody can name a grant, so it must not loosen what the system's file says.
  const std::string grant = apply_named_file(kGrantVariable, loaded);
  const bool grant_is_ceiling = system.ceiling.empty();
  if (grant_is_ceiling) settings.ceiling = std::exchange(settings.limit, {});
  if (!system.runtime_dir.empty()) settings.runtime_dir = system.runtime_dir;
  settings.max_priority = system.max_priority;
  const Settings granted = settings;
  const bool may_disable = loaded.errors.empty() && settings.ceiling.empty();

  apply_named_file(kConfigVariable, loaded);
  apply_environment(loaded);
  report_unknown_variables(loaded);
  const bool is_container_limit = apply_hami_variables(loaded);

  hold_to_turns(system, path, loaded);
  if (!grant.empty()) hold_to_grant(granted, grant, loaded);
  if (!settings.ceiling.empty()) {
    hold_to_ceiling(grant_is_ceiling ? granted : system, grant_is_ceiling ? grant : path, loaded);
  } else {
    if (settings.runtime_dir.empty()) settings.runtime_dir = hami_folder();
    if (settings.group.empty() && !settings.limit.empty()) {
      settings.group = is_container_limit ? std::string(kContainerGroup) : job_name();
    }
    const bool names_container = settings.group == kContainerGroup;
    if (is_container_limit && (names_container || !settings.runtime_dir.empty()))
      settings.group_is_shared = true;
    if (names_container && settings.runtime_dir.empty()) settings.group = this_containers_group();
    if (settings.group.empty() && (!settings.trace.empty() || settings.uvm || settings.spill > 0)) {
      settings.group = job_name();
      settings.group_is_optional = true;
    }
  }
  if (settings.group.ends_with(kContainerMark)) {
    settings.group = for_this_container(settings.group);
    settings.group_is_shared = true;
  }

  // The switch is the way out of any trouble with the shim, a bad setting included.
  if (may_disable && environment_disables()) return {.settings = settings};
  return loaded;
}

}  // namespace hbmshim::config
