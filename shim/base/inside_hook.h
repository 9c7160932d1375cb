// What holds for one of the program's threads while it is in the library.
#pragma once

#include <pthread.h>

namespace hbmshim {

// Marks the calling thread as being in the library. A signal handler that calls exit() runs the exit handlers
// on top of whatever it interrupted, and ours must then take no lock.
class InsideHook {
 public:
  InsideHook() { state_ += kLevel; }
  InsideHook(const InsideHook&) = delete;
  InsideHook& operator=(const InsideHook&) = delete;
  ~InsideHook() {
    if ((state_ -= kLevel) != kDefers) [[likely]]
      return;
    state_ = 0;
    pthread_setcancelstate(cancel_state_, nullptr);
  }

  static bool holds() { return state_ != 0; }

  // pthread_cancel ends a thread in its next read, write or sleep, which would leave a move or a ledger half
  // changed. This puts it off until the thread has left the library. That costs two atomic operations, so the
  // hooks for a launch, an allocation and a free call it only when they leave their fast path.
  static void defer_cancellation() {
    if (state_ == 0 || (state_ & kDefers) != 0) return;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state_);
    state_ |= kDefers;
  }

 private:
  static constexpr int kDefers = 1;
  static constexpr int kLevel = 2;

  [[gnu::tls_model("initial-exec")]] static inline constinit thread_local int state_ = 0;
  [[gnu::tls_model("initial-exec")]] static inline constinit thread_local int cancel_state_ = 0;
};

struct Uncancellable : InsideHook {
  Uncancellable() { defer_cancellation(); }
};

}  // namespace hbmshim
