#include "shim/base/interrupt.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace hbmshim {

Interrupt::Interrupt() {
  sigemptyset(&held_back_);
  struct sigaction action {};
  sigset_t blocked;
  sigaction(SIGINT, nullptr, &action);
  pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
  // A program that has blocked it takes it by other means, such as sigwait.
  if (action.sa_handler == SIG_IGN || sigismember(&blocked, SIGINT) == 1) return;
  // The kernel gives a signal for the process to its first thread, if that takes it.
  is_possible_ = action.sa_handler == SIG_DFL || syscall(SYS_gettid) == getpid();
  if (!is_possible_ || action.sa_handler == SIG_DFL) return;
  sigaddset(&held_back_, SIGINT);
  pthread_sigmask(SIG_BLOCK, &held_back_, nullptr);
}

Interrupt::~Interrupt() {
  pthread_sigmask(SIG_UNBLOCK, &held_back_, nullptr);
  if (has_come_) (void)raise(SIGINT);
}

bool Interrupt::sleep(Clock::duration duration) {
  const Clock::time_point end = Clock::now() + duration;
  for (auto left = duration; !has_come_ && left > Clock::duration::zero(); left = end - Clock::now()) {
    const timespec timeout = to_timespec(left);
    has_come_ = sigtimedwait(&held_back_, nullptr, &timeout) == SIGINT;
  }
  return !has_come_;
}

}  // namespace hbmshim
