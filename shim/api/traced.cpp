#include "shim/api/traced.h"

#include "shim/api/pytorch.h"

namespace hbmshim::api {

namespace {

bool is_pooled(Runtime& runtime, const trace::Allocation& allocation) {
  using enum trace::Route;
  return allocation.route == kPool || allocation.route == kGrowable ||
         (allocation.route == kStreamOrdered &&
          runtime.addresses().pool_containing(allocation.address) != nullptr);
}

}  // namespace

void record_outcome(Runtime& runtime, const Status& result, Outcome outcome) {
  trace::Recorder& recorder = *runtime.recorder();
  trace::Allocation& allocation = outcome.allocation;
  allocation.origin = recorder.origin();
  DeviceMemory* device =
      allocation.route != trace::Route::kPool ? runtime.device(allocation.device) : nullptr;
  if (device != nullptr) device->record_sample();
  if (result == CUDA_SUCCESS && runtime.uvm() != nullptr) runtime.uvm()->note(allocation, outcome.owner);
  if (runtime.tracer() != nullptr) watch_pytorch(recorder);
  if (result == CUDA_SUCCESS)
    return recorder.allocated(outcome.key, allocation, outcome.owner, is_pooled(runtime, allocation));

  const bool is_pytorchs = recorder.refused(
      {allocation.origin, allocation.route, allocation.device, allocation.requested, result.is_over_limit()});
  if (is_pytorchs || runtime.tracer() == nullptr) return;
  runtime.refusal_log().note(recorder, runtime.device(allocation.device), allocation.origin,
                             allocation.requested, false);
}

trace::Key ends_with(Runtime& runtime, quota::ChargedAllocation& charged) {
  const trace::Key key = key_of(charged);
  charged.on_end([recorder = runtime.recorder(), key] { recorder->freed(key, recorder->allocations()); });
  return key;
}

Outcome spill_outcome(Runtime& runtime, CUdeviceptr address, std::uint64_t requested) {
  const std::uint64_t taken = heap::rounded_size(requested);
  Outcome outcome = in_current_context(runtime, trace::Route::kSpill, address, requested, taken);
  const pool::Backing& backing = runtime.addresses().pool_containing(address)->backing();
  const std::uint64_t offset = address - backing.base();
  for (const pool::Extent& extent : backing.extents(offset, taken)) {
    if (extent.place == pool::Place::kHost)
      outcome.allocation.spilled += std::min(extent.end(), offset + taken) - std::max(extent.offset, offset);
  }
  return outcome;
}

Outcome in_current_context(Runtime& runtime, trace::Route route, std::uint64_t address,
                           std::uint64_t requested, std::uint64_t taken) {
  // After a refusal the context may be unregistered, for lack of room for its witness. That is not tried
  // again.
  const Context* context = address != 0 ? runtime.current_context() : nullptr;
  const DeviceMemory* device = context != nullptr ? &runtime.device_of(*context) : runtime.current_device();
  return {{.route = route,
           .device = device != nullptr ? device->ordinal() : 0,
           .address = address,
           .requested = requested,
           .taken = taken},
          context};
}

}  // namespace hbmshim::api
