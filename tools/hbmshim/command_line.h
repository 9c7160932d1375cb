// Turns the command line into something to do. The only file that knows CLI11, which is slow to compile: a
// subcommand has a request type and a function in files of its own, and its options in command_line.cpp.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace hbmshim::command {

// Returns the exit status.
using Action = std::function<int()>;

// `arguments` leaves out the command's own name. Throws Failure for a command line that makes no sense.
Action parse_command_line(std::vector<std::string> arguments);

}  // namespace hbmshim::command
