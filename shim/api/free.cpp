#include "shim/api/free.h"

#include "shim/api/managed.h"
#include "shim/api/stream_free.h"
#include "shim/api/traced.h"
#include "shim/base/inside_hook.h"
#include "shim/base/scope_exit.h"

namespace hbmshim::api {
namespace {

using Change = memory::Presence::Change;

constexpr memory::Region::Kinds kFreedByDriver = memory::Region::kDriverBlock | memory::Region::kManaged;

[[gnu::noinline]] CUresult free_in_driver(Runtime& runtime, CUdeviceptr address, DriverCallAt call) {
  InsideHook::defer_cancellation();
  const CUresult result =
      runtime.addresses().release(address, 1, kFreedByDriver, [&] { return call(address); });
  for (const auto& device : runtime.devices()) device->streams().mem_pools().driver_freed();
  return result;
}

// Retires the block at `address`, and has `dispose` see to it that it is released in time. Where a pool's
// heap has none, a stream's cache may, which is for `free_in_cache`.
[[gnu::always_inline]] inline CUresult free_with(Runtime& runtime, CUdeviceptr address, DriverCallAt call,
                                                 Change change, const auto& dispose,
                                                 const auto& free_in_cache) {
  pool::Pool* pool = runtime.addresses().pool_containing(address);
  if (pool == nullptr) return free_in_driver(runtime, address, call);
  const auto block = pool->retire(address);
  if (!block) return free_in_cache();

  ScopeExit revive([&] { pool->revive(*block); });
  HBMSHIM_TRY(dispose(*pool, *block, work::owner_of(*block)));
  revive.cancel();
  runtime.device_of(work::owner_of(*block)).presence().note(change, block->bytes);
  return CUDA_SUCCESS;
}

CUresult wait_for_owner(Runtime& runtime, Context& owner, DriverCallAt call) {
  if (const auto no_capture = runtime.captures().exclude(PassKind::kWaitsForGpu)) {
    const CUresult result = owner.synchronize();
    if (result == CUDA_SUCCESS) return result;
    if (result != CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED) {
      owner.set_faulted(true);
      return result;
    }
  }
  // cuCtxSynchronize would destroy a capture. cuMemFree waits for all other work, and refuses where it must.
  return owner.free_dummy(call);
}

[[gnu::noinline]] bool hold_back(Runtime& runtime, pool::Pool& pool, const heap::Block& block) {
  const driver::Gate::Exemption exemption;
  const auto no_capture = runtime.captures().exclude(PassKind::kBrief);
  return no_capture && work::owner_of(block).release_after_all_work(pool, block) == CUDA_SUCCESS;
}

CUresult free_untraced(Runtime& runtime, CUdeviceptr address, DriverCallAt call) {
  const bool is_ordered = runtime.settings().free == config::FreeMode::kOrdered;
  const auto dispose = [&](pool::Pool& pool, const heap::Block& block, Context& owner) {
    if (!owner.is_idle() || runtime.captures().any()) {
      if (is_ordered && hold_back(runtime, pool, block)) return CUDA_SUCCESS;
      HBMSHIM_TRY(wait_as_free_does(runtime, owner, call));
    }
    pool.release(block);
    // Small ones are left to the keeper, or a loop would create a host chunk for each.
    if (pool.is_spill() && block.bytes > heap::kSmallLimit) [[unlikely]] {
      InsideHook::defer_cancellation();
      pool.give_back(pool::Pool::kEverything);
    }
    return CUDA_SUCCESS;
  };
  return free_with(runtime, address, call, is_ordered ? Change::kOrderedFree : Change::kFree, dispose,
                   [&] { return free_stream_ordered(runtime, address, call); });
}

[[gnu::noinline]] CUresult free_traced(Runtime& runtime, CUdeviceptr address, DriverCallAt call) {
  const auto free_it = [&] { return free_untraced(runtime, address, call); };
  return traced_free(runtime, key_of(address), [&] { return ending_region(runtime, address, free_it); });
}

[[gnu::noinline]] CUresult free_async_slowly(Runtime& runtime, CUdeviceptr address, CUstream stream,
                                             DriverCallAt call) {
  InsideHook::defer_cancellation();
  const driver::Gate::Exemption exemption;
  // A block of the driver's leaves the account now, but stays on the card for a while, as overhead.
  if (const auto region = runtime.addresses().around(address, kFreedByDriver); region && region->charge())
    region->charge()->account()->mark_stale();
  const ScopeExit note([&] {
    if (runtime.addresses().pool_containing(address) == nullptr) note_operation(stream);
  });
  const auto dispose = [&](pool::Pool& pool, const heap::Block& block, Context& owner) {
    // During a capture, whether this free is allowed depends on the stream, the thread and the mode.
    if (runtime.captures().any()) HBMSHIM_TRY(owner.free_dummy(call));
    HBMSHIM_TRY(owner.release_after_stream(pool, block, stream));
    note_operation(stream);
    return CUDA_SUCCESS;
  };
  const auto free_it = [&] {
    return free_with(runtime, address, call, Change::kStreamOrderedFree, dispose,
                     [&] { return free_in_stream_order(runtime, address, stream, call); });
  };
  // A captured free becomes a node of a graph, and happens when that is launched.
  const bool is_node = runtime.recorder() != nullptr && runtime.captures().includes(stream, false);
  return is_node ? free_it() : traced_free(runtime, key_of(address), free_it);
}

}  // namespace

CUresult wait_as_free_does(Runtime& runtime, Context& owner, DriverCallAt call) {
  HBMSHIM_TRY(wait_for_owner(runtime, owner, call));
  return owner.wait_for_peer_users(runtime.captures());
}

CUresult free(Runtime& runtime, CUdeviceptr address, DriverCallAt call) {
  const bool is_traced = runtime.recorder() != nullptr || runtime.uvm() != nullptr;
  return is_traced ? free_traced(runtime, address, call) : free_untraced(runtime, address, call);
}

CUresult free_async(Runtime& runtime, CUdeviceptr address, CUstream stream, DriverCallAt call) {
  if (runtime.recorder() == nullptr && free_in_own_cache(runtime, address, stream)) [[likely]]
    return CUDA_SUCCESS;
  return free_async_slowly(runtime, address, stream, call);
}

}  // namespace hbmshim::api
