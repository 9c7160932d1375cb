// The names of the ledgers in a runtime folder, which may be one that other programs use too, such as /tmp.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace hbmshim::ledger {

inline constexpr std::string_view kPrefix = "hbmshim-";

// hbmshim-NAME.ledger, where each byte of NAME other than a letter, a digit or one of -_. is written as %XX.
std::string ledger_name(std::string_view group);

// Nothing if `name` is not what ledger_name gives for any group.
std::optional<std::string> group_of(std::string_view name);

// A ledger has one of these names for a moment, before it is complete and after it has been swept.
std::string draft_name(std::uint64_t random);
std::string retired_name(std::uint64_t inode);
bool is_passing_name(std::string_view name);

}  // namespace hbmshim::ledger
