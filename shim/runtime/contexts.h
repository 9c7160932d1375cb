// From a context handle to its record.
#pragma once

#include <atomic>
#include <deque>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "shim/driver/api.h"
#include "shim/work/context.h"

namespace hbmshim::runtime {

// Contexts are met when they are first used, not when they are made: the runtime has ways to make them that
// pass no hook.
class Contexts {
 public:
  explicit Contexts(std::deque<Device>& devices) : devices_(devices) {}

  // The calling thread's context; null if it has none, or none that works.
  Context* current() {
    Context* context = nullptr;
    find_current(context);
    return context;
  }

  // These three leave `context` alone if they fail.
  CUresult find_current(Context*& context) {
    CUcontext handle = nullptr;
    HBMSHIM_TRY(driver::cuCtxGetCurrent(&handle));
    return find(handle, context);
  }
  CUresult find_of(CUstream stream, Context*& context) {
    CUcontext handle = nullptr;
    HBMSHIM_TRY(driver::cuStreamGetCtx(stream, &handle));
    return find(handle, context);
  }
  CUresult find(CUcontext handle, Context*& context) {
    if (handle != last_.handle || generation_.load(std::memory_order_acquire) != last_.generation) {
      HBMSHIM_TRY(look_up(handle));
    }
    context = last_.context;
    return CUDA_SUCCESS;
  }

  // The contexts met so far that have not ended, and those of them on one device.
  std::vector<Context*> all() const;
  std::vector<Context*> on(const Device& device) const;

  void forget(const Context& ended);
  // Their handles may be reused, and nothing tells which one belonged to a destroyed green context.
  void forget_green_handles();

 private:
  struct Lookup {
    CUcontext handle;
    std::uint64_t generation;  // 0 matches no generation
    Context* context;
  };

  CUresult look_up(CUcontext handle);
  CUresult meet(CUcontext handle);

  [[gnu::tls_model("initial-exec")]] static inline constinit thread_local Lookup last_{};

  std::deque<Device>& devices_;
  std::atomic<std::uint64_t> generation_ = 1;  // goes up whenever a handle is forgotten
  mutable std::mutex mutex_;                   // never held across a driver call
  std::unordered_map<CUcontext, Context*> by_handle_;
  std::vector<std::unique_ptr<Context>> records_;
};

}  // namespace hbmshim::runtime
