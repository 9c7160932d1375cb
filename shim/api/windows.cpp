#include "shim/api/windows.h"

#include <algorithm>

#include "shim/api/charged.h"
#include "shim/api/free.h"
#include "shim/api/retry.h"
#include "shim/api/traced.h"
#include "shim/driver/scopes.h"

namespace hbmshim::api {
namespace {

using runtime::Window;

// The driver needs a little for itself to make and map a handle.
constexpr std::uint64_t kKeptForDriver = 8 * kMiB;

CUresult find_window_owner(Runtime& runtime, Context*& context, std::uint64_t& granularity) {
  HBMSHIM_TRY(retry_on_oom(runtime, {}, [&] { return runtime.contexts().find_current(context); }));
  granularity = Window::granularity(context->device().ordinal());
  return granularity > 0 ? CUDA_SUCCESS : CUDA_ERROR_NOT_SUPPORTED;
}

CUresult close_window(Runtime& runtime, Window& window) {
  return release_holdings(runtime, runtime.holdings().take_mappings(window.base(), window.bytes()),
                          [&] { return window.close(); });
}

// A window is open to every peer without being asked, so any context on one may be using it.
CUresult wait_for_users(Runtime& runtime, const Window& window) {
  const driver::RelaxedCapture relaxed;
  const std::vector<CUdevice>& devices = window.devices();
  for (Context* context : runtime.contexts().all()) {
    if (std::find(devices.begin(), devices.end(), context->device().ordinal()) == devices.end()) continue;
    HBMSHIM_TRY(
        context->unless_ended([&] { return wait_as_free_does(runtime, *context, driver::cuMemFree_v2); }));
  }
  return CUDA_SUCCESS;
}

}  // namespace

CUresult allocate_window(Runtime& runtime, std::size_t bytes, CUdeviceptr& base) {
  if (bytes == 0) return CUDA_ERROR_INVALID_VALUE;
  Context* context = nullptr;
  std::uint64_t granularity = 0;
  HBMSHIM_TRY(find_window_owner(runtime, context, granularity));
  Device& device = context->device();
  const std::uint64_t taken = bytes <= device.card_bytes() ? round_up(bytes, granularity) : bytes;
  const auto window = std::make_shared<Window>(*context, taken, device.reached_by());

  runtime::ChargedAllocation::Ref holding;
  const CUresult result = retry_on_oom(runtime, {&device, taken}, [&] {
    quota::Charge charge(device.account(), taken);
    if (!charge || taken > device.card_bytes()) return CUDA_ERROR_OUT_OF_MEMORY;
    HBMSHIM_TRY(window->open());
    holding = std::make_shared<runtime::ChargedAllocation>(device.account(), charge, quota::Category::kFixed,
                                                           taken);
    return CUDA_SUCCESS;
  });
  HBMSHIM_TRY(traced(runtime, result, [&](bool succeeded) {
    Outcome outcome =
        in_current_context(runtime, trace::Route::kWindow, succeeded ? window->base() : 0, bytes, taken);
    if (succeeded) outcome.key = ends_with(runtime, *holding);
    return outcome;
  }));
  // As for the program's own mappings: the memory counts for as long as NCCL holds on to its handle.
  runtime.holdings().add({runtime::ChargedAllocations::Kind::kMapping, window->base()},
                         {std::move(holding), nullptr});
  runtime.windows().add(window);
  base = window->base();
  return CUDA_SUCCESS;
}

CUresult free_window(Runtime& runtime, CUdeviceptr base) {
  const auto window = runtime.windows().find(base);
  if (window == nullptr) return CUDA_ERROR_INVALID_VALUE;
  if (window->is_open()) HBMSHIM_TRY(wait_for_users(runtime, *window));
  HBMSHIM_TRY(close_window(runtime, *window));
  return runtime.windows().remove(window) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult largest_window(Runtime& runtime, std::size_t& bytes) {
  Context* context = nullptr;
  std::uint64_t granularity = 0;
  HBMSHIM_TRY(find_window_owner(runtime, context, granularity));
  Device& device = context->device();
  device.reap();
  if (device.meter() != nullptr) device.meter()->refresh();

  const auto measure = [&](std::uint64_t idle) {
    std::size_t free = 0;
    std::size_t total = 0;
    HBMSHIM_TRY(driver::cuMemGetInfo_v2(&free, &total));
    const auto allowance = device.allowance();
    const std::uint64_t room = std::min<std::uint64_t>(free, allowance.room) + idle + allowance.others_idle;
    bytes = saturating_sub(room, allowance.overdraft + kKeptForDriver) / granularity * granularity;
    return CUDA_SUCCESS;
  };
  return device.pool() != nullptr ? device.pool()->with_idle_bytes(measure) : measure(0);
}

void close_windows_of(Runtime& runtime, const Context& ended) {
  for (const auto& window : runtime.windows().all()) {
    if (&window->owner() == &ended) close_window(runtime, *window);
  }
}

}  // namespace hbmshim::api
