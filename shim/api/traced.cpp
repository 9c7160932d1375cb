#include "shim/api/traced.h"

#include <array>
#include <cinttypes>
#include <cstdio>

#include "shim/api/retry.h"
#include "shim/base/log.h"
#include "shim/config/printable.h"

namespace hbmshim::api {
namespace {

constexpr std::size_t kLargestHolders = 5;

std::string size_text(std::uint64_t bytes) {
  std::array<char, 32> text{};
  (void)std::snprintf(text.data(), text.size(), "%.1f MiB", in_mib(bytes));
  return bytes < kMiB ? std::to_string(bytes) + " bytes" : text.data();
}

void log_largest_holders(trace::Recorder& recorder, const trace::Refusal& refusal) {
  static constinit log::Sparingly message;
  if (!message.is_due()) return;

  const std::vector<trace::Holder> holders = recorder.largest_holders(refusal.device, kLargestHolders);
  const std::string info =
      refusal.device == trace::kHost ? "host" : "device " + std::to_string(refusal.device);
  log::warn(
      "%s: out of memory for %s in %s; %s", info.c_str(), size_text(refusal.requested).c_str(),
      config::printable(recorder.describe(refusal.origin)).c_str(),
      holders.empty() ? "this process holds nothing there" : "the largest holders in this process are:");
  for (const trace::Holder& holder : holders) {
    log::warn("  %s in %" PRIu64 " %s from %s", size_text(holder.bytes).c_str(), holder.allocations,
              holder.allocations == 1 ? "allocation" : "allocations", config::printable(holder.site).c_str());
  }
}

}  // namespace

void record_outcome(Runtime& runtime, CUresult result, Outcome outcome) {
  trace::Recorder& recorder = *runtime.recorder();
  trace::Allocation& allocation = outcome.allocation;
  allocation.origin = recorder.origin();
  Device* device = allocation.route != trace::Route::kPool ? runtime.device(allocation.device) : nullptr;
  if (device != nullptr) device->record_sample();
  if (result == CUDA_SUCCESS && runtime.uvm() != nullptr) runtime.uvm()->note(allocation, outcome.owner);
  if (result == CUDA_SUCCESS) return recorder.allocated(outcome.key, allocation, outcome.owner);

  const trace::Refusal refusal{
      allocation.origin, allocation.route, allocation.device, allocation.requested,
      std::exchange(limit_refused_last(), false) && allocation.device != trace::kHost};
  recorder.write(refusal);
  if (!runtime.settings().trace.empty()) log_largest_holders(recorder, refusal);
}

trace::Key ends_with(Runtime& runtime, runtime::ChargedAllocation& holding) {
  const trace::Key key{trace::Key::Kind::kOwnRecord, reinterpret_cast<std::uintptr_t>(&holding)};
  holding.on_end([recorder = runtime.recorder(), key] { recorder->freed(key, recorder->allocations()); });
  return key;
}

Outcome in_current_context(Runtime& runtime, trace::Route route, std::uint64_t address,
                           std::uint64_t requested, std::uint64_t taken) {
  // A refusal may be that of the byte by which a context is met, and must not be tried once more.
  const Context* context = address != 0 ? runtime.contexts().current() : nullptr;
  const Device* device = context != nullptr ? &context->device() : runtime.current_device();
  return {{.route = route,
           .device = device != nullptr ? device->ordinal() : 0,
           .address = address,
           .requested = requested,
           .taken = taken},
          context};
}

}  // namespace hbmshim::api
