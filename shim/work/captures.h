// Tracks open stream captures, which cuCtxSynchronize and cuCtxRecordEvent would destroy.
#pragma once

#include <list>
#include <thread>

#include "shim/base/lock_order.h"
#include "shim/base/turnstile.h"
#include "shim/driver/cuda.h"

namespace hbmshim::work {

class Context;

// One count for the process: a capture in global mode concerns every thread, whatever its context.
// A `stream` is never 0: callers name the legacy or the per-thread stream.
class Captures {
 public:
  bool any() const { return turnstile_.is_closed(); }
  // Whether work put in the stream is being captured, or `if_unknown` if cuStreamIsCapturing fails.
  bool includes(CUstream stream, bool if_unknown = true) const;
  bool is_begun_by_this_thread();

  // Valid if no capture is open, and then keeps cuStreamBeginCapture waiting.
  Turnstile<>::Pass exclude(PassKind kind) { return Turnstile<>::Pass(turnstile_, kind); }
  // For such a pass that has to be made in place.
  Turnstile<>& turnstile() { return turnstile_; }
  // Whether this thread may call cuMemAlloc, by the rules of cuThreadExchangeStreamCaptureMode.
  bool allow_allocation();

  // Each makes the driver's call, and notes what it did.
  CUresult begin(CUstream stream, CUstreamCaptureMode mode, const Context* context,
                 FunctionRef<CUresult()> call);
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
    CUstreamCaptureMode mode;
  };

  void erase_if(FunctionRef<bool(const Capture&)> matches);

  Turnstile<> turnstile_;  // closed once for each capture in the list, or beginning or ending
  Ranked<Rank::kTable> mutex_;
  std::list<Capture> captures_;
};

}  // namespace hbmshim::work
