// How the command gives up. The statuses are those of env, nohup and the shells, so that a script can tell
// them from the program's own.
#pragma once

#include <stdexcept>
#include <string>

namespace hbmshim::command {

inline constexpr int kOwnFailure = 125;
inline constexpr int kCannotExecute = 126;
inline constexpr int kNotFound = 127;

// `main` prints the message, which is one line without a prefix, and exits with the status.
class Failure : public std::runtime_error {
 public:
  explicit Failure(const std::string& message, int status = kOwnFailure)
      : std::runtime_error(message), status_(status) {}

  int status() const { return status_; }

 private:
  int status_;
};

}  // namespace hbmshim::command
