// The library's log. It is silent until open() has been called.
#pragma once

#include <atomic>
#include <chrono>
#include <string>

#include "shim/config/settings.h"

namespace hbmshim::log {

// Call once. Appends to `file`, or writes to a standard stream if that is empty. Returns 0, or the errno
// with which `file` could not be opened; the log then goes to stderr.
int open(config::LogLevel level, const std::string& file, bool to_stdout = false);

[[gnu::format(printf, 1, 2)]] void debug(const char* format, ...) noexcept;
[[gnu::format(printf, 1, 2)]] void info(const char* format, ...) noexcept;
[[gnu::format(printf, 1, 2)]] void warn(const char* format, ...) noexcept;

// Writes lines that the user has asked for, in one piece, at any level but `off`.
void announce(const std::string& lines);

// Says why the program cannot start. Goes to stderr whatever the level and the file.
void refuse(const std::string& reason);

std::string error_text(int error_number);

// For a message whose cause comes again and again, as frameworks probe for memory. Logging it just once would
// let a probe hide the job's last words.
class Sparingly {
 public:
  // True at most once in ten seconds.
  bool is_due();

 private:
  std::atomic<std::chrono::steady_clock::time_point> quiet_until_{
      std::chrono::steady_clock::time_point::min()};
};

}  // namespace hbmshim::log
