// How the subcommands that look at running jobs find them, and name them.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "shim/config/settings.h"
#include "shim/ledger/report.h"

namespace hbmshim::command {

// The settings that a job started here would have, with the value of --runtime-dir if that was given.
config::Settings load_settings(const std::optional<std::string>& runtime_dir);

// A group's name as plain text. No two groups have the same.
std::string shown_name(std::string_view group);

// The value of --user. Throws Failure if there is no such user.
std::optional<uid_t> read_user(const std::optional<std::string>& name);

// `name` is the group's own, or as shown. Without `user`, the caller's own group goes before those of others.
// Throws Failure if it does not run or cannot be trusted, or if several users have one.
ledger::GroupReport find_group(const std::string& runtime_dir, const std::string& name,
                               std::optional<uid_t> user = std::nullopt);

}  // namespace hbmshim::command
