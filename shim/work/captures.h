// Tracks open stream captures, which a wait for the whole context would destroy.
#pragma once

#include <array>
#include <atomic>
#include <list>
#include <mutex>
#include <thread>

#include "shim/base/function_ref.h"
#include "shim/base/thread_slot.h"
#include "shim/driver/cuda.h"

namespace hbmshim::runtime {

class Context;

// One count for the process: a capture in global mode concerns every thread, whatever its context.
// A `stream` is never 0: callers name the legacy or the per-thread stream.
class Captures {
 public:
  bool any() const { return open_.load(std::memory_order_relaxed) > 0; }
  // Whether work put in the stream is being captured.
  bool includes(CUstream stream) const;

  enum class Waits : std::uint8_t { kForGpu, kNever };

  // Valid if no capture is open, and then keeps one from beginning.
  class Exclusion {
   public:
    explicit Exclusion(Captures& captures, Waits waits = Waits::kForGpu)
        : count_(waits == Waits::kForGpu ? captures.exclusions_[thread_slot()].waiting
                                         : captures.exclusions_[thread_slot()].brief) {
      ++count_;  // before the check: a beginning either sees this, or this sees the beginning
      valid_ = captures.open_ == 0;
    }
    Exclusion(const Exclusion&) = delete;
    Exclusion& operator=(const Exclusion&) = delete;
    ~Exclusion() { --count_; }

    explicit operator bool() const { return valid_; }

   private:
    std::atomic<int>& count_;
    bool valid_;
  };

  // Each makes the driver's call, and notes what it did.
  CUresult begin(CUstream stream, const Context* context, FunctionRef<CUresult()> call);
  CUresult end(CUstream stream, const Context* context, FunctionRef<CUresult()> call);
  CUresult destroy_stream(CUstream stream, FunctionRef<CUresult()> call);

  // The driver ends these captures by itself.
  void context_ended(const Context& context);
  void thread_ended();

 private:
  struct Capture {
    CUstream stream;
    const Context* context;
    std::thread::id thread;
  };

  struct alignas(kApart) Exclusions {
    std::atomic<int> waiting = 0;
    std::atomic<int> brief = 0;
  };

  void erase_if(FunctionRef<bool(const Capture&)> matches);

  std::atomic<int> open_ = 0;  // the list's length, plus captures that are beginning or ending
  std::array<Exclusions, kThreadSlots> exclusions_;
  std::mutex mutex_;
  std::list<Capture> captures_;
};

}  // namespace hbmshim::runtime
