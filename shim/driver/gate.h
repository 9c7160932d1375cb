// Holds the process's GPU calls back while its memory moves.
#pragma once

#include <atomic>

#include "shim/base/lock_order.h"
#include "shim/base/turnstile.h"
#include "shim/driver/submissions.h"

namespace hbmshim::driver {

// There is one for the process. Every driver call that puts work in a stream, or that looks at what is behind
// a device address, is made with a Ticket. While the gate is closed, such calls wait.
class Gate {
 public:
  Gate() = delete;

  // A thread may hold several. Only its first waits, and none of the thread that has closed the gate.
  class Ticket {
   public:
    Ticket() : pass_(turnstile_) {
      if (!pass_ && depth_ == 0) [[unlikely]]
        wait_until_open(pass_);
      ++depth_;
      Submissions::note();  // the work may show before the call returns
      if (turnstile_.listener().load(std::memory_order_relaxed) != nullptr) [[unlikely]]
        report_call();
    }
    Ticket(const Ticket&) = delete;
    Ticket& operator=(const Ticket&) = delete;
    ~Ticket() {
      Submissions::note();
      --depth_;
    }

   private:
    Turnstile<>::Pass pass_;
  };

  // Keeps the gate closed while it lives. Other threads that want to close it wait for their turn.
  class Closure {
   public:
    // Waits for the calls in flight, and then runs `drain`, which says whether the GPU has finished. A kernel
    // may be waiting for a call that is held back. So at the deadline the waiting threads open the gate
    // themselves, even if this one is stuck in the driver.
    Closure(Clock::time_point deadline, FunctionRef<bool()> drain);
    Closure(const Closure&) = delete;
    Closure& operator=(const Closure&) = delete;
    ~Closure();

    // False: the gate is open, and nothing has changed.
    explicit operator bool() const { return is_closed_; }
    bool calls_have_ended() const { return calls_have_ended_; }
    // Leaves the gate closed until come_back(). A call that is held meanwhile runs `wait` again and again.
    void stay_away(void (*wait)());

   private:
    std::unique_lock<Ranked<Rank::kGate>> turn_;
    bool calls_have_ended_ = false;
    bool is_closed_ = false;
  };

  // Whether the process's memory may be off the card.
  static bool is_away() { return wait_while_away_.load(std::memory_order_relaxed) != nullptr; }
  // Whether this thread must take nothing of the card now. That would be the room that the process comes back
  // to.
  static bool keeps_off_card() { return is_away() && exemptions_ == 0; }
  static void come_back();
  // For a call that needs no Ticket, but would take memory of the card.
  static void wait_while_away() {
    if (!is_away()) return;
    const Ticket ticket;
  }

  // While it lives, this thread's calls are not held for the process's being away. It is for the threads that
  // move the memory, and for calls that only let go of things, so that a suspended program can end.
  class Exemption {
   public:
    Exemption() { ++exemptions_; }
    Exemption(const Exemption&) = delete;
    Exemption& operator=(const Exemption&) = delete;
    ~Exemption() { --exemptions_; }
  };

  // To be taken before a wait for the GPU, which then covers all submissions up to this stamp. It is 0 while
  // a call is in flight, as the wait may miss that one.
  static Submissions::Stamp stamp_for_wait() {
    const Submissions::Stamp stamp = Submissions::stamp();
    return turnstile_.has_passes() ? 0 : stamp;
  }

  // For the holder of a Ticket who is going to end a context. A thread that was too late to keep the gate
  // closed may still be inside its `drain`, and use that context.
  static void wait_for_late_drain();

  // From now on the process may submit work without a Ticket, so its memory must stay where it is. `how`
  // lasts as long as the process, and completes "the program ...". Safe before any constructor has run.
  static void note_bypass(const char* how) noexcept;
  // The first `how`, or null.
  static const char* bypass() { return bypass_; }

  // The next Ticket calls `listener`, once. It must take no lock.
  static void on_next_call(Turnstile<>::Listener listener) { turnstile_.listener() = listener; }

  // Whether that has yet to happen.
  static bool awaits_call() { return turnstile_.listener() != nullptr; }

  // For a forked child, which inherits the state but not the threads.
  static void reset();

 private:
  static constexpr Clock::time_point kNoDeadline = Clock::time_point::max();

  static void wait_until_open(Turnstile<>::Pass& pass);
  [[gnu::cold]] static void report_call();

  static inline constinit Turnstile<> turnstile_;
  // Set while the gate is closing. The thread that clears it decides whether the gate stays closed.
  static inline constinit std::atomic<Clock::time_point> deadline_ = kNoDeadline;
  static inline constinit std::atomic<bool> is_draining_ = false;
  static inline constinit Ranked<Rank::kGate> closing_mutex_;
  static inline constinit std::atomic<const char*> bypass_ = nullptr;
  static inline constinit std::atomic<void (*)()> wait_while_away_ = nullptr;
  [[gnu::tls_model("initial-exec")]] static inline constinit thread_local int depth_ = 0;
  [[gnu::tls_model("initial-exec")]] static inline constinit thread_local int exemptions_ = 0;
};

}  // namespace hbmshim::driver
