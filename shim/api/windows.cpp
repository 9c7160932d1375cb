#include "shim/api/windows.h"

#include <algorithm>

#include "shim/api/free.h"
#include "shim/api/retry.h"
#include "shim/api/traced.h"
#include "shim/driver/scopes.h"
#include "shim/memory/window.h"

namespace hbmshim::api {
namespace {

using memory::Window;

// The driver needs a little for itself to make and map a handle.
constexpr std::uint64_t kKeptForDriver = 8 * kMiB;

CUresult find_window_owner(Runtime& runtime, Context*& context, std::uint64_t& granularity) {
  HBMSHIM_TRY(retry_on_oom(runtime, {}, [&] { return runtime.find_current_context(context); }).code);
  return Window::granularity(context->device(), granularity);
}

// A window is open to every peer without being asked, so any context on one may be using it.
CUresult wait_for_users(Runtime& runtime, const Window& window) {
  const driver::RelaxedCapture relaxed;
  const std::vector<CUdevice>& devices = window.devices();
  for (Context* context : runtime.contexts().all()) {
    if (std::find(devices.begin(), devices.end(), context->device()) == devices.end()) continue;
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
  DeviceMemory& device = runtime.device_of(*context);
  const std::uint64_t taken = bytes <= device.card().bytes ? round_up(bytes, granularity) : bytes;
  std::vector<CUdevice> devices;
  HBMSHIM_TRY(device.card().reached_by(devices));
  const auto window = std::make_shared<Window>(*context, taken, std::move(devices));
  const Status result = retry_on_oom(runtime, {&device, taken}, [&] {
    return taken <= device.card().bytes ? window->open(device.quota()) : Status(CUDA_ERROR_OUT_OF_MEMORY);
  });
  HBMSHIM_TRY(traced(runtime, result, [&](bool succeeded) {
    Outcome outcome =
        in_current_context(runtime, trace::Route::kWindow, succeeded ? window->base() : 0, bytes, taken);
    if (succeeded) outcome.key = ends_with(runtime, *window->charge());
    return outcome;
  }));
  runtime.addresses().add(window);
  base = window->base();
  return CUDA_SUCCESS;
}

CUresult free_window(Runtime& runtime, CUdeviceptr base) {
  const auto window = runtime.addresses().starting_at<Window>(base);
  if (window == nullptr) return CUDA_ERROR_INVALID_VALUE;
  if (window->is_open()) HBMSHIM_TRY(wait_for_users(runtime, *window));
  HBMSHIM_TRY(window->close());
  return runtime.addresses().remove(*window) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult largest_window(Runtime& runtime, std::size_t& bytes) {
  Context* context = nullptr;
  std::uint64_t granularity = 0;
  HBMSHIM_TRY(find_window_owner(runtime, context, granularity));
  DeviceMemory& device = runtime.device_of(*context);
  device.reap();
  device.quota().refresh();
  if (device.pool() != nullptr) device.pool()->trimmed_idle_bytes();
  pool::MemorySnapshot now;
  HBMSHIM_TRY(device.snapshot_with_neighbours(now));
  const pool::Reach reach{
      .idle = true, .neighbours = true, .card_margin = kKeptForDriver, .limit_margin = kKeptForDriver};
  bytes = now.obtainable(reach) / granularity * granularity;
  return CUDA_SUCCESS;
}

}  // namespace hbmshim::api
