#include "shim/config/ceiling.h"

#include <unistd.h>

#include <algorithm>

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

}  // namespace hbmshim::config
