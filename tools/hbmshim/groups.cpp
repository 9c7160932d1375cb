#include "tools/hbmshim/groups.h"

#include "shim/config/accounts.h"
#include "shim/config/container.h"
#include "shim/config/printable.h"
#include "shim/config/surroundings.h"
#include "shim/config/text.h"
#include "tools/hbmshim/failure.h"
#include "tools/hbmshim/overview.h"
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
  if (group == config::this_containers_group()) return std::string(config::kContainerGroup);
  std::string escaped;
  for (const char byte : group) escaped += byte == '\\' ? std::string("\\x5c") : std::string(1, byte);
  return config::printable(escaped);
}

std::optional<uid_t> read_user(const std::optional<std::string>& name) {
  if (!name) return std::nullopt;
  if (const auto user = config::find_user(std::string(config::unwrapped(*name)))) return user;
  throw Failure("--user: there is no user " + config::in_quotes(*name));
}

ledger::GroupReport find_group(const std::string& runtime_dir, const std::string& typed,
                               std::optional<uid_t> user) {
  const std::string name = config::for_this_container(typed);
  Home home(runtime_dir);
  home.user = user.value_or(home.user);
  std::string why_not;
  const bool may_read = geteuid() == 0 || home.user == geteuid();
  if (auto group = may_read ? ledger::read_group(home, name, why_not) : std::nullopt) return *group;
  if (!why_not.empty()) throw Failure(why_not);

  std::vector<ledger::GroupReport> groups = ledger::read_all_groups(runtime_dir).groups;
  std::erase_if(groups, [&](const ledger::GroupReport& group) {
    return (group.name != name && shown_name(group.name) != name) || (user && group.home.user != user);
  });
  std::string owners;
  for (const ledger::GroupReport& group : groups) {
    if (groups.size() == 1 || group.home.user == geteuid()) return group;
    owners += (owners.empty() ? "" : ", ") + shown_user(group.home.user);
  }
  if (!groups.empty())
    throw Failure("several users have a group " + config::in_quotes(name) + ": " + owners +
                  "; name one with --user");
  for (const meeting::Seat& seat : meeting::read_all_seats(meeting_place(runtime_dir))) {
    if (geteuid() != 0 && seat.user != geteuid() && shown_name(seat.group()) == name)
      throw Failure("the group " + config::in_quotes(name) + " is open only to root and " +
                    shown_user(seat.user));
  }
  throw Failure("no group " + config::in_quotes(name) + " is running; hbmshim status lists those that are");
}

}  // namespace hbmshim::command
