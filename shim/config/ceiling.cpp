#include "shim/config/ceiling.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "shim/config/accounts.h"
#include "shim/config/printable.h"

namespace hbmshim::config {
namespace {

// Only as far as can be told without a card: a size is not compared with a percentage, nor an ordinal with a
// UUID.
bool asks_for_more(const Limit::Entry& asked, const Limit& ceiling) {
  const Limit::Entry* bound = nullptr;
  for (const Limit::Entry& entry : ceiling.entries) {
    const bool is_same_device = entry.ordinal == asked.ordinal && entry.uuid == asked.uuid;
    if (is_same_device || (bound == nullptr && !entry.ordinal && entry.uuid.empty())) bound = &entry;
  }
  if (bound == nullptr) return false;
  return bound->bytes != 0 ? asked.bytes > bound->bytes : asked.percent > bound->percent;
}

}  // namespace

Limit choose_ceiling(Limit general, const std::vector<PersonalLimit>& lines, uid_t user) {
  if (lines.empty()) return general;
  const std::string name = user_name(user);
  const auto names_user = [&](const PersonalLimit& line) {
    return line.account == name || line.account == std::to_string(user);
  };
  if (const auto own = std::find_if(lines.rbegin(), lines.rend(), names_user); own != lines.rend())
    return own->limit;

  const std::vector<gid_t> groups = unix_groups_of(user);
  const auto names_group = [&](const PersonalLimit& line) {
    const auto group = line.account.starts_with('@') ? find_unix_group(line.account.substr(1)) : std::nullopt;
    return group && std::ranges::count(groups, *group) > 0;
  };
  const auto shared = std::find_if(lines.rbegin(), lines.rend(), names_group);
  return shared != lines.rend() ? shared->limit : general;
}

void hold_to_ceiling(const Settings& system, const std::string& path, Loaded& loaded) {
  Settings& settings = loaded.settings;
  const auto ignore = [&](const std::string& what) {
    loaded.warnings.push_back(what + " is ignored, since " + printable(path) + " sets a limit");
  };

  const std::string group = system.group.empty() ? "user-" + std::to_string(geteuid()) : system.group;
  if (!settings.group.empty() && settings.group != group) ignore("the group " + in_quotes(settings.group));
  settings.group = group;
  // A shared group has another ledger, and so would be a second limit.
  if (settings.group_is_shared && !system.group_is_shared) ignore("the setting share_group");
  settings.group_is_shared = system.group_is_shared;

  if (settings.runtime_dir != system.runtime_dir)
    ignore("the runtime folder " + in_quotes(settings.runtime_dir));
  settings.runtime_dir = system.runtime_dir;

  if (settings.disable) ignore("the setting disable");
  settings.disable = false;

  const auto& asked = settings.limit.entries;
  if (std::any_of(asked.begin(), asked.end(),
                  [&](auto& entry) { return asks_for_more(entry, system.ceiling); })) {
    loaded.warnings.push_back("the limit is lowered to the one in " + printable(path));
  }
}

void hold_to_turns(const Settings& system, const std::string& path, Loaded& loaded) {
  Settings& settings = loaded.settings;
  const auto hold = [&](auto& value, auto held, const char* key) {
    if (std::exchange(value, held) != held)
      loaded.warnings.push_back(std::string("the setting ") + key + " is held to the one in " +
                                printable(path));
  };
  // A lower cap of the process's own would shield it from the priorities that the machine allows.
  hold(settings.max_priority, system.max_priority, "max_priority");
  if (geteuid() != 0) hold(settings.priority, std::min(settings.priority, system.max_priority), "priority");
  if (system.swap == 0) return;
  hold(settings.swap, std::max(settings.swap, system.swap), "swap");
  hold(settings.swap_after, std::min(settings.swap_after, system.swap_after), "swap_after");
  hold(settings.turn, std::min(settings.turn, system.turn), "turn");
}

void hold_to_grant(const Settings& granted, const std::string& path, Loaded& loaded) {
  if (loaded.settings.priority > granted.priority) {
    loaded.settings.priority = granted.priority;
    loaded.warnings.push_back("the setting priority is held to the one in " + printable(path));
  }
  hold_to_turns(granted, path, loaded);
}

}  // namespace hbmshim::config
