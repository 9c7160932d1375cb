// Finds out whether something can use the process's GPU memory without passing the Gate.
#pragma once

#include <optional>
#include <string>

namespace hbmshim::work {

// What does, for a message; empty if nothing. No answer if /proc cannot be read. It takes some milliseconds
// in a large process.
std::optional<std::string> find_unseen_work();

// The same, but for network cards and other devices.
std::string find_unseen_calls();

// Tells driver::Submissions what that finds, once no library has come for a while: dlopen is noted before it
// has loaded anything. Returns whether the question is settled.
bool check_loaded_libraries();

}  // namespace hbmshim::work
