// A process that a test starts and talks to, line by line. No call waits without a limit.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace hbmshim::test {

// The path of the running program, for a test that starts itself in another role.
std::string this_program();

class ChildProcess {
 public:
  using Timeout = std::chrono::milliseconds;
  static constexpr Timeout kDefaultTimeout{30'000};

  // Where the child's standard error goes: to the test's own, or among the lines that the test reads.
  enum class Stderr { kInherit, kCapture };

  // `command` is searched for in PATH. The child gets this process's environment with `changes` applied:
  // "NAME=value" sets a variable, and "NAME" removes one. Throws std::system_error if it cannot start.
  explicit ChildProcess(std::vector<std::string> command, const std::vector<std::string>& changes = {},
                        Stderr errors = Stderr::kInherit);
  // Kills the child if it still runs.
  ~ChildProcess();
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;

  [[nodiscard]] pid_t pid() const { return pid_; }

  // Writes the line and a newline to the child's standard input. False if the child does not take it.
  bool send(std::string_view line, Timeout timeout = kDefaultTimeout);
  // The next line of output without its newline, or nothing at the end of output or of the time.
  std::optional<std::string> read_line(Timeout timeout = kDefaultTimeout);
  // Whether a line is there, or comes in that time. It stays unread.
  bool has_output(Timeout timeout);
  // send, then read_line.
  std::optional<std::string> ask(std::string_view line, Timeout timeout = kDefaultTimeout);
  // All further output, until the child closes it or the time is up.
  std::string read_rest(Timeout timeout = kDefaultTimeout);
  void close_input();

  void signal(int number) const;
  // The exit status, or 128 plus the signal that ended the child, or nothing if it still runs.
  std::optional<int> wait(Timeout timeout = kDefaultTimeout);

 private:
  using Deadline = std::chrono::steady_clock::time_point;

  bool read_more(Deadline deadline);

  pid_t pid_ = -1;
  int input_ = -1;
  int output_ = -1;
  std::string unread_;
  std::optional<int> status_;
};

}  // namespace hbmshim::test
