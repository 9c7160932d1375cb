#include "shim/config/accounts.h"

#include <grp.h>
#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>

namespace hbmshim::config {
namespace {

// The strings of the result point into `buffer`.
template <typename Record, typename Key>
std::optional<Record> look_up(int (*function)(Key, Record*, char*, std::size_t, Record**), Key key,
                              std::vector<char>& buffer) {
  constexpr std::size_t kLargestRecord = 1 << 24;
  Record record{};
  Record* found = nullptr;
  buffer.resize(4096);
  while (function(key, &record, buffer.data(), buffer.size(), &found) == ERANGE &&
         buffer.size() < kLargestRecord)
    buffer.resize(4 * buffer.size());
  return found != nullptr ? std::optional(record) : std::nullopt;
}

std::optional<id_t> as_number(const std::string& text) {
  id_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

}  // namespace

std::optional<uid_t> find_user(const std::string& name_or_number) {
  if (const auto number = as_number(name_or_number)) return number;
  std::vector<char> buffer;
  const auto record = look_up(getpwnam_r, name_or_number.c_str(), buffer);
  return record ? std::optional(record->pw_uid) : std::nullopt;
}

std::optional<gid_t> find_unix_group(const std::string& name_or_number) {
  if (const auto number = as_number(name_or_number)) return number;
  std::vector<char> buffer;
  const auto record = look_up(getgrnam_r, name_or_number.c_str(), buffer);
  return record ? std::optional(record->gr_gid) : std::nullopt;
}

std::string user_name(uid_t user) {
  std::vector<char> buffer;
  const auto record = look_up(getpwuid_r, user, buffer);
  return record ? record->pw_name : std::to_string(user);
}

std::vector<gid_t> unix_groups_of(uid_t user) {
  constexpr int kMostGroups = 65536;  // NGROUPS_MAX
  std::vector<gid_t> groups(2 * kMostGroups + 1);
  std::vector<char> buffer;
  int count = 0;
  if (const auto record = look_up(getpwuid_r, user, buffer)) {
    int room = kMostGroups;
    count = std::max(getgrouplist(record->pw_name, record->pw_gid, groups.data(), &room), 0);
  }
  if (user == geteuid()) {
    groups[count++] = getegid();
    count += std::max(getgroups(kMostGroups, &groups[count]), 0);
  }
  groups.resize(count);
  return groups;
}

}  // namespace hbmshim::config
