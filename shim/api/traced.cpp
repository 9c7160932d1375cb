#include "shim/api/traced.h"

#include <cinttypes>

#include "shim/base/log.h"
#include "shim/config/printable.h"
#include "text/size.h"

namespace hbmshim::api {
namespace {

constexpr std::size_t kLargestHolders = 5;

void log_largest_holders(trace::Recorder& recorder, const trace::Refusal& refusal) {
  static constinit log::Sparingly message;
  if (!message.is_due()) return;

  const std::vector<trace::Holder> holders = recorder.largest_holders(refusal.device, kLargestHolders);
  const std::string place =
      refusal.device == trace::kHost ? "host" : "device " + std::to_string(refusal.device);
  log::warn(
      "%s: out of memory for %s in %s; %s", place.c_str(), size_text(refusal.requested).c_str(),
      config::printable(recorder.describe(refusal.origin)).c_str(),
      holders.empty() ? "this process holds nothing there" : "the largest holders in this process are:");
  for (const trace::Holder& holder : holders) {
    log::warn("  %s in %" PRIu64 " %s from %s", size_text(holder.bytes).c_str(), holder.allocations,
              holder.allocations == 1 ? "allocation" : "allocations", config::printable(holder.site).c_str());
  }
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
  if (result == CUDA_SUCCESS) return recorder.allocated(outcome.key, allocation, outcome.owner);

  const trace::Refusal refusal{allocation.origin, allocation.route, allocation.device, allocation.requested,
                               result.is_over_limit()};
  recorder.write(refusal);
  if (!runtime.settings().trace.empty()) log_largest_holders(recorder, refusal);
}

trace::Key ends_with(Runtime& runtime, quota::ChargedAllocation& charged) {
  const trace::Key key{trace::Key::Kind::kOwnRecord, reinterpret_cast<std::uintptr_t>(&charged)};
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
