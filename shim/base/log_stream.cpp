#include "shim/base/log_stream.h"

#include <fcntl.h>
#include <poll.h>

#include <array>
#include <cerrno>
#include <csignal>

#include "shim/base/inside_hook.h"

namespace hbmshim::log {
namespace {

constexpr int kPatienceMilliseconds = 1000;

constinit std::array<bool, STDERR_FILENO + 1> was_closed{};

// Holds back what a write can raise, and drops it afterwards. One that was pending already is the program's.
class NoWriteSignals {
 public:
  NoWriteSignals() {
    sigset_t pending;
    sigpending(&pending);
    sigemptyset(&ours_);
    for (const int number : {SIGPIPE, SIGXFSZ}) {
      if (sigismember(&pending, number) == 0) sigaddset(&ours_, number);
    }
    pthread_sigmask(SIG_BLOCK, &ours_, &before_);
  }
  NoWriteSignals(const NoWriteSignals&) = delete;
  NoWriteSignals& operator=(const NoWriteSignals&) = delete;
  ~NoWriteSignals() {
    const timespec at_once{};
    sigtimedwait(&ours_, nullptr, &at_once);
    pthread_sigmask(SIG_SETMASK, &before_, nullptr);
  }

 private:
  sigset_t ours_{};
  sigset_t before_{};
};

}  // namespace

void note_standard_streams() noexcept {
  for (const int fd : {STDOUT_FILENO, STDERR_FILENO}) was_closed[fd] = fcntl(fd, F_GETFD) < 0;
}

int Stream::use_file(const std::string& path) {
  const std::lock_guard lock(mutex_);
  path_ = absolute_path(path);
  if (descriptor() >= 0) return 0;
  const int error = errno;
  path_.clear();
  return error;
}

int Stream::descriptor() {
  if (!path_.empty()) {
    const auto open_file = [&] {
      return ::open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    };
    return file_.get() >= 0 || file_.reset(open_file) ? file_.get() : -1;
  }
  // fclose leaves no number. dup2 and inheritance leave no FD_CLOEXEC, so that marks a file opened since.
  const int fd = fileno(standard_);
  const bool is_lost = fd < 0 || (fd <= STDERR_FILENO && was_closed[fd]) || fcntl(fd, F_GETFD) != 0;
  return is_lost ? -1 : fd;
}

void Stream::write(std::string_view text, bool is_asked_for) noexcept try {
  const Uncancellable inside;
  const NoWriteSignals quiet;
  const std::lock_guard lock(mutex_);
  pollfd target{descriptor(), POLLOUT, 0};
  if (target.fd < 0) return;
  if (is_asked_for && path_.empty()) std::fflush(standard_);
  const int patience = is_asked_for ? -1 : is_stalled_ ? 0 : kPatienceMilliseconds;
  while (!text.empty()) {
    is_stalled_ = TEMP_FAILURE_RETRY(poll(&target, 1, patience)) <= 0;
    const ssize_t written =
        is_stalled_ ? 0 : TEMP_FAILURE_RETRY(::write(target.fd, text.data(), text.size()));
    if (written <= 0) return;
    text.remove_prefix(written);
  }
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): without host memory the message is lost
}

}  // namespace hbmshim::log
