#include "tools/hbmshim/groups.h"

#include "shim/config/printable.h"
#include "shim/config/surroundings.h"
#include "tools/hbmshim/failure.h"
#include "tools/hbmshim/report.h"

namespace hbmshim::command {

config::Settings load_settings(const std::optional<std::string>& runtime_dir) {
  if (runtime_dir) config::put_in_environment("HBMSHIM_RUNTIME_DIR", *runtime_dir);
  const config::Loaded loaded = config::load();
  if (!loaded.errors.empty()) throw Failure(loaded.errors.front());
  if (loaded.settings.log <= config::LogLevel::kWarn) {
    for (const std::string& warning : loaded.warnings) report_warning(warning);
  }
  return loaded.settings;
}

std::string shown_name(std::string_view group) {
  std::string escaped;
  for (const char byte : group) escaped += byte == '\\' ? std::string("\\x5c") : std::string(1, byte);
  return config::printable(escaped);
}

ledger::GroupReport find_group(const std::string& runtime_dir, const std::string& name) {
  std::string why_not;
  if (std::optional<ledger::GroupReport> group = ledger::read_group(runtime_dir, name, why_not))
    return *group;
  if (!why_not.empty()) throw Failure(why_not);
  for (const ledger::GroupReport& group : ledger::read_all_groups(runtime_dir).groups) {
    if (shown_name(group.name) == name) return group;
  }
  throw Failure("no group " + config::in_quotes(name) + " is running; hbmshim status lists those that are");
}

}  // namespace hbmshim::command
