// What /proc tells of other processes.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>

namespace hbmshim {

// Names this process's PID namespace. A pid means the same process only within one. 0 without /proc.
std::uint64_t pid_namespace();

// Whether that is the machine's first, of which NVML's pids are.
bool sees_all_processes();

// The first `most` bytes, with spaces between the arguments. Empty if /proc does not show it to this user.
std::string command_of(std::int64_t pid, std::size_t most);
std::optional<uid_t> user_of(std::int64_t pid);
// By a signal such as Ctrl-Z, or by a debugger.
bool is_stopped(std::int64_t pid);

}  // namespace hbmshim
