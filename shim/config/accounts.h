// Users and Unix groups, by name or number. A lookup may go to a directory server, so none is made unasked.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

namespace hbmshim::config {

std::optional<uid_t> find_user(const std::string& name_or_number);
std::optional<gid_t> find_unix_group(const std::string& name_or_number);

// The number, if it has no name.
std::string user_name(uid_t user);
// Those of the user database and, for this process's user, those that the process has.
std::vector<gid_t> unix_groups_of(uid_t user);

}  // namespace hbmshim::config
