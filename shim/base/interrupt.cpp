#include "shim/base/interrupt.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace hbmshim {

Interrupt::Interrupt(std::initializer_list<int> signals) {
  sigemptyset(&held_back_);
  sigset_t blocked;
  pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
  for (const int signal : signals) {
    struct sigaction action {};
    sigaction(signal, nullptr, &action);
    // A program that has blocked it takes it by other means, such as sigwait.
    if (action.sa_handler == SIG_IGN || sigismember(&blocked, signal) == 1) continue;
    // The kernel gives a signal for the process to its first thread, if that takes it.
    if (action.sa_handler != SIG_DFL && syscall(SYS_gettid) != getpid()) continue;
    is_possible_ = true;
    if (action.sa_handler != SIG_DFL) sigaddset(&held_back_, signal);
  }
  pthread_sigmask(SIG_BLOCK, &held_back_, nullptr);
}

Interrupt::~Interrupt() {
  pthread_sigmask(SIG_UNBLOCK, &held_back_, nullptr);
  if (come_ > 0) (void)raise(come_);
}

bool Interrupt::sleep(Clock::duration duration) {
  const Clock::time_point end = Clock::now() + duration;
  for (auto left = duration; come_ <= 0 && left > Clock::duration::zero(); left = end - Clock::now()) {
    const timespec timeout = to_timespec(left);
    come_ = sigtimedwait(&held_back_, nullptr, &timeout);
  }
  return come_ <= 0;
}

}  // namespace hbmshim
