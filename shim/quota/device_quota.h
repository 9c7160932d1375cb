// All that the rest of the library knows of the quota.
#pragma once

#include <optional>

#include "shim/base/function_ref.h"
#include "shim/driver/graph_memory.h"
#include "shim/driver/status.h"
#include "shim/quota/charged_allocation.h"
#include "shim/quota/own_entry.h"

namespace hbmshim::quota {

// What the quota needs of a device's pool, when the cost of a call is known only afterwards.
class IdleChunks {
 public:
  virtual std::uint64_t give_back(std::uint64_t bytes) = 0;
  // What the limit would have room for without them.
  virtual std::uint64_t room_after_giving_back() = 0;

 protected:
  ~IdleChunks() = default;
};

// One device's quota. As it stands it is that of a process without a group: it has no limit, counts nothing,
// and only makes the calls that it is given. GroupQuota overrides all of it.
class DeviceQuota {
 public:
  using Call = FunctionRef<Status()>;
  using Undo = FunctionRef<void()>;

  virtual ~DeviceQuota() = default;

  virtual Allowance allowance() { return {}; }
  // Whether the overhead is estimated from changes in free memory, as NVML has no figure for this process.
  virtual bool is_estimated() const { return false; }
  virtual std::optional<Breakdown> breakdown() const { return std::nullopt; }
  virtual bool has_group() const { return false; }
  // That of allowance(), for less work.
  virtual std::uint64_t limit() { return ledger::kNoLimit; }
  // This process's in NVML's lists.
  virtual std::optional<std::int64_t> nvml_pid(const driver::ProcessWatch& watch, CUdevice device) {
    return find_own_pid(watch, device, nullptr);
  }
  // What trim_driver_pools could give back: nothing if they hold nothing at all.
  virtual std::optional<std::uint64_t> unused_in_driver_pools() const { return std::nullopt; }
  // See Account.
  virtual void on_change(const std::function<void()>& /*listener*/) {}

  // Reads again what the driver changes by itself: its pools, and the overhead. It may call NVML.
  virtual void refresh() {}
  // The same unless that has just been done. It can wait for other threads' charges.
  virtual void refresh_if_stale() {}
  // The keeper's round. `asked`: another process is short of memory. `is_idle`: this one has long done
  // nothing.
  virtual void keep_up(bool /*asked*/, bool /*is_idle*/) {}
  // cuMemPoolTrimTo and cuDeviceGraphMemTrim, which the driver does by itself for a full card but not for a
  // full limit. False if there was nothing to trim.
  virtual bool trim_driver_pools() { return false; }

  // For the other members and `hbmshim status`.
  virtual void publish(const PoolUse& /*pool*/) {}
  virtual void publish_spilled(std::uint64_t /*bytes*/) {}
  virtual void publish_splits(const ledger::Splits& /*totals*/) {}
  // Counts a request that failed for the limit, and logs who holds what for the first one.
  virtual void note_refusal(std::uint64_t /*bytes*/) {}

  // Claims `bytes` on the account as it stands, for a caller that holds a lock.
  virtual Charge charge(std::uint64_t /*bytes*/) { return Charge(nullptr); }
  Charge claim(std::uint64_t bytes) {
    if (bytes > 0) refresh_if_stale();
    return charge(bytes);
  }

  // Each of the rest is one attempt at a driver call. It is refused, or made and undone, if the limit has no
  // room for it. Finding room is left to the caller.

  // cuMemAlloc or cuMemAllocManaged, of which `address` is the result.
  virtual Status allocate(const CUdeviceptr* /*address*/, std::uint64_t /*bytes*/, Category /*category*/,
                          Call call, ChargedAllocation::Ref& /*charged*/) {
    return call();
  }
  // cuArrayCreate and its relatives, whose tiling adds to `bytes`. `keep` gets the charge before any undo.
  virtual Status create_array(std::uint64_t /*bytes*/, Call call,
                              FunctionRef<void(ChargedAllocation::Ref)> /*keep*/, Undo /*undo*/,
                              IdleChunks& /*idle*/) {
    return call();
  }
  // A call that is known to add `bytes` to the overhead, such as cuCtxSetLimit.
  virtual Status add_overhead(std::uint64_t /*bytes*/, Call call) { return call(); }
  // A call that changes the overhead, such as cuModuleLoad. It is never refused.
  virtual Status measure_overhead(Call call, IdleChunks& /*idle*/) { return call(); }

  struct NewContext {
    const CUcontext* handle;  // the call's result
    bool is_primary;
    Call create;
    Call register_it;
    Undo undo;
  };
  virtual Status create_context(const NewContext& context, IdleChunks& /*idle*/) { return context.create(); }
  // No lock may be held.
  virtual void context_registered() {}
  // To be held while a context may end. The driver frees its memory before the account does, and an estimated
  // overhead that is lowered in between would stay too low. Null if there is no such estimate.
  virtual std::unique_ptr<Freeing> hold_estimate() { return nullptr; }
  // Its ChargedAllocations are gone already.
  virtual void context_ended(bool /*was_last*/) {}

  struct AsyncAllocation {
    const CUdeviceptr* address;  // the call's result
    std::uint64_t bytes;
    CUmemoryPool pool;  // a watched one
    CUstream stream;
    FunctionRef<Status(std::uint64_t)> may_grow_by;
  };
  // cuMemAllocAsync. What counts is what its pool has reserved.
  virtual Status allocate_async(const AsyncAllocation& /*request*/, Call call, IdleChunks& /*idle*/) {
    return call();
  }
  virtual void watch(CUmemoryPool /*pool*/) {}
  virtual bool watches(CUmemoryPool /*pool*/) const { return false; }
  virtual Status destroy_pool(CUmemoryPool /*pool*/, Call call) { return call(); }

  // After cuGraphInstantiate, which takes the graph's memory if the program asks for an upload with it.
  virtual Status admit_graph(const driver::GraphNeed& /*need*/, Undo /*undo*/, IdleChunks& /*idle*/) {
    return CUDA_SUCCESS;
  }
  // cuGraphLaunch or cuGraphUpload, of a graph that allocates.
  virtual Status launch_graph(CUgraphExec /*executable*/, CUstream /*stream*/,
                              const driver::GraphNeed& /*need*/, Call call, IdleChunks& /*idle*/) {
    return call();
  }
};

}  // namespace hbmshim::quota
