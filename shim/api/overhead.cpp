#include "shim/api/overhead.h"

#include <algorithm>
#include <array>

#include "shim/api/charged.h"
#include "shim/api/retry.h"
#include "shim/api/teardown.h"
#include "shim/driver/scopes.h"
#include "tracer/record/hash.h"

namespace hbmshim::api {
namespace {

using quota::Category;

// For a blind gauge. A change far from the estimate is taken to be a neighbour's doing.
void book_context_blindly(runtime::DeviceQuota& meter, CUcontext handle, std::optional<std::uint64_t> before,
                          std::uint64_t estimate) {
  const driver::ScopedContext scope(handle);
  const auto after = meter.gauge.unexplained();
  const std::uint64_t overhead = meter.account.held(Category::kOverhead);
  const std::uint64_t cost =
      saturating_sub(after.value_or(0), before.value_or(saturating_sub(overhead, estimate + heap::kPage)));
  if (cost > estimate + heap::kPage && cost <= 3 * estimate)
    meter.account.set(Category::kOverhead, saturating_sub(overhead + cost, estimate + heap::kPage));
}

CUresult charged_context(Runtime& runtime, Device& device, const CUcontext* handle, DriverCall call,
                         FunctionRef<void()> undo) {
  runtime::DeviceQuota& meter = *device.meter();
  meter.gauge.open();
  const std::uint64_t estimate = runtime::OverheadProbe::context_estimate(device.ordinal());
  const auto before = meter.gauge.unexplained();
  {
    quota::Charge charge(&meter.account, estimate);
    if (!charge) return CUDA_ERROR_OUT_OF_MEMORY;
    HBMSHIM_TRY(call());
    charge.add(Category::kOverhead, estimate);
  }
  Context* context = nullptr;
  // Meeting it calibrates the gauge, and is what lets its end be noticed.
  if (const CUresult result = runtime.contexts().find(*handle, context); result != CUDA_SUCCESS) {
    quota::Charge charge(&meter.account);
    undo();
    charge.remove(Category::kOverhead, estimate);
    return result;
  }
  if (meter.gauge.is_estimated()) book_context_blindly(meter, *handle, before, estimate);
  meter.refresh();
  return keep_or_undo(device, meter.account.held(Category::kOverhead), undo);
}

}  // namespace

CUresult create_context(Runtime& runtime, const CUcontext* context, CUdevice ordinal, DriverCall call) {
  runtime.expect_several_contexts();
  Device* device = runtime.device(ordinal);
  if (device == nullptr || !runtime.is_metered()) return retry_on_oom(runtime, {device}, call);
  const auto undo = [&] {
    destroy_context(runtime, *context, [&] { return driver::cuCtxDestroy_v2(*context); });
  };
  return retry_on_oom(runtime, {device},
                      [&] { return charged_context(runtime, *device, context, call, undo); });
}

CUresult retain_primary_context(Runtime& runtime, const CUcontext* context, CUdevice ordinal,
                                DriverCall call) {
  Device* device = runtime.device(ordinal);
  if (device == nullptr || !runtime.is_metered()) return retry_on_oom(runtime, {device}, call);
  const auto undo = [&] {
    release_primary_context(runtime, ordinal, [&] { return driver::cuDevicePrimaryCtxRelease_v2(ordinal); });
  };
  return retry_on_oom(runtime, {device}, [&] {
    // One thread at a time, or each would claim the context that they all make together.
    device->meter()->gauge.open();
    const std::lock_guard lock(device->meter()->primary_context_mutex);
    unsigned flags = 0;
    int active = 0;
    driver::insist(driver::cuDevicePrimaryCtxGetState, ordinal, &flags, &active);
    return active != 0 ? call() : charged_context(runtime, *device, context, call, undo);
  });
}

CUresult adds_overhead(Runtime& runtime, DriverCall call) {
  Device* device = runtime.is_metered() ? runtime.current_device() : nullptr;
  if (device == nullptr) return retry_on_oom(runtime, {}, call);
  const CUresult result = retry_on_oom(runtime, {}, [&] { return device->meter()->measured(call); });
  relieve_overdraft(*device);
  return result;
}

CUresult adds_overhead_once(Runtime& runtime, const Repeatable& what, DriverCall call) {
  Context* context = runtime.is_metered() ? runtime.contexts().current() : nullptr;
  if (context == nullptr) return retry_on_oom(runtime, {}, call);
  trace::Hash hash = trace::Hash().add(what.name != nullptr ? what.name : "");
  for (const void* part : {what.call, what.handle, static_cast<const void*>(context)})
    hash.add(reinterpret_cast<std::uintptr_t>(part));
  const std::uint64_t key = hash.value() | 1;

  // Forgetting a call only means measuring it once more.
  static constinit std::array<std::array<std::atomic<std::uint64_t>, 8>, 2048> measured{};
  auto& bucket = measured[(key >> 32) % measured.size()];
  if (std::ranges::find(bucket, key, [](const auto& slot) { return slot.load(std::memory_order_relaxed); }) !=
      bucket.end())
    return retry_on_oom(runtime, {}, call);
  HBMSHIM_TRY(adds_overhead(runtime, call));
  static constinit std::atomic<std::size_t> turn = 0;
  auto* slot = std::ranges::find(bucket, 0U, [](const auto& one) { return one.load(); });
  (slot != bucket.end() ? *slot : bucket[turn++ % bucket.size()]) = key;
  return CUDA_SUCCESS;
}

}  // namespace hbmshim::api
