#include "shim/base/log_stream.h"

#include <fcntl.h>
#include <poll.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <optional>

#include "shim/base/inside_hook.h"

namespace hbmshim::log {
namespace {

constexpr int kTimeoutMilliseconds = 1000;

// The standard streams at the start, by number. An inode of 0 stands for one that was closed.
constinit std::array<std::optional<struct stat>, STDERR_FILENO + 1> at_start{};

// dup2 needs the new file to be open, and whoever means to undo it keeps the old one open. Anybody may have
// /dev/null open.
bool was_redirected(int fd, const struct stat& first, const struct stat& now) {
  constexpr int kSearched = 256;
  struct stat other {};
  for (int number = STDOUT_FILENO; number < kSearched; ++number) {
    if (number == fd || fstat(number, &other) != 0) continue;
    if (is_same_file(other, now) && fcntl(number, F_GETFL) == fcntl(fd, F_GETFL)) return true;
    const bool may_be_null = S_ISCHR(other.st_mode) && isatty(number) == 0;
    if (number > STDERR_FILENO && is_same_file(other, first) && !may_be_null) return true;
  }
  return false;
}

// A program may redirect a stream, or close it and then get its number for a file of data.
bool takes_messages(int fd) {
  struct stat now {};
  if (fd < 0 || fstat(fd, &now) != 0) return false;
  const std::optional<struct stat> first = fd <= STDERR_FILENO ? at_start[fd] : std::nullopt;
  if (!first || is_same_file(now, *first)) return true;
  return first->st_ino != 0 && fcntl(fd, F_GETFD) == 0 &&
         ((fcntl(fd, F_GETFL) & O_APPEND) != 0 || was_redirected(fd, *first, now));
}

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
  for (const int fd : {STDOUT_FILENO, STDERR_FILENO}) fstat(fd, &at_start[fd].emplace());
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
  const int fd = fileno(standard_);  // fclose leaves no number
  return takes_messages(fd) ? fd : -1;
}

void Stream::write(std::string_view text, bool is_asked_for) noexcept try {
  const Uncancellable inside;
  const NoWriteSignals quiet;
  const std::lock_guard lock(mutex_);
  pollfd target{descriptor(), POLLOUT, 0};
  if (target.fd < 0) return;
  if (is_asked_for && path_.empty()) std::fflush(standard_);
  const int timeout = is_asked_for ? -1 : is_stalled_ ? 0 : kTimeoutMilliseconds;
  while (!text.empty()) {
    is_stalled_ = TEMP_FAILURE_RETRY(poll(&target, 1, timeout)) <= 0;
    const ssize_t written =
        is_stalled_ ? 0 : TEMP_FAILURE_RETRY(::write(target.fd, text.data(), text.size()));
    if (written <= 0) return;
    text.remove_prefix(written);
  }
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): without host memory the message is lost
}

}  // namespace hbmshim::log
