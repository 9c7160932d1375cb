// From a CUcontext to its record.
#pragma once

#include <atomic>
#include <memory>
#include <unordered_map>
#include <vector>

#include "shim/work/context.h"

namespace hbmshim::work {

class Contexts {
 public:
  // Null if the handle is not registered.
  Context* find(CUcontext handle) {
    if (handle == last_.handle && generation_.load(std::memory_order_acquire) == last_.generation)
      return last_.context;
    return look_up(handle);
  }

  // The handle of a green context leads to the record of its primary one. `record` is dropped if there is
  // one.
  Context& add(CUcontext handle, std::unique_ptr<Context> record);
  void forget(const Context& ended);
  // Their handles may be reused, and nothing tells which one belonged to a destroyed green context.
  void forget_green_handles();

  // The handles from cuCtxCreate, registered or not. One is dropped under the Gate::Ticket that destroys it.
  void note_created(CUcontext handle);
  void note_destroyed(CUcontext handle);
  std::vector<CUcontext> created() const;

  // Those that are registered and have not ended, and those of them on one device.
  std::vector<Context*> all() const;
  std::vector<Context*> on(CUdevice device) const;

  // Runs `work` with a context of the device current, and kept alive. False if there is none.
  bool in_any(CUdevice device, FunctionRef<void()> work) const;
  // DeferredFrees::reap and DeferredFrees::waiting, over the contexts of the device.
  void reap(CUdevice device) const;
  WaitingBlocks waiting_blocks(CUdevice device, Moment before) const;

 private:
  struct Lookup {
    CUcontext handle;
    std::uint64_t generation;  // 0 matches no generation
    Context* context;
  };

  Context* look_up(CUcontext handle);

  [[gnu::tls_model("initial-exec")]] static inline constinit thread_local Lookup last_{};

  std::atomic<std::uint64_t> generation_ = 1;  // goes up whenever a handle is forgotten
  mutable Ranked<Rank::kTable> mutex_;
  std::unordered_map<CUcontext, Context*> by_handle_;
  std::vector<std::unique_ptr<Context>> records_;
  std::vector<CUcontext> created_;
};

}  // namespace hbmshim::work
