// Forked processes, and memory that a test shares with them.
#pragma once

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <csignal>
#include <new>
#include <system_error>

#include "shim/base/function_ref.h"

namespace hbmshim::test {

// Runs `work`, and then stays until it is killed, so that what it has joined lives on.
class Forked {
 public:
  explicit Forked(FunctionRef<void()> work) : pid_(fork()) {
    if (pid_ < 0) throw std::system_error(errno, std::generic_category(), "fork");
    if (pid_ > 0) return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    try {
      work();
    } catch (...) {
      _exit(1);
    }
    while (true) pause();
  }
  Forked(const Forked&) = delete;
  Forked& operator=(const Forked&) = delete;
  ~Forked() { end(); }

  pid_t pid() const { return pid_; }

  // False if the process had ended by itself.
  bool end() {
    if (pid_ > 0) {
      kill(pid_, SIGKILL);
      waitpid(pid_, &status_, 0);
      pid_ = -1;
    }
    return WIFSIGNALED(status_) && WTERMSIG(status_) == SIGKILL;
  }

  void stop() const {
    siginfo_t change{};
    kill(pid_, SIGSTOP);
    waitid(P_PID, pid_, &change, WSTOPPED | WEXITED | WNOWAIT);
  }
  void resume() const { kill(pid_, SIGCONT); }

 private:
  pid_t pid_;
  int status_ = 0;
};

template <typename Value>
class Shared {
 public:
  Shared()
      : value_(new (mmap(nullptr, sizeof(Value), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0))
                   Value{}) {}
  Shared(const Shared&) = delete;
  Shared& operator=(const Shared&) = delete;
  ~Shared() { munmap(value_, sizeof(Value)); }

  Value* operator->() const { return value_; }
  Value& operator*() const { return *value_; }

 private:
  Value* value_;
};

inline bool eventually(FunctionRef<bool()> holds) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(60);
  while (!holds()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    usleep(500);
  }
  return true;
}

}  // namespace hbmshim::test
