#include "shim/api/retry.h"

#include "shim/base/inside_hook.h"
#include "shim/memory/swap_wait.h"

namespace hbmshim::api {

[[gnu::noinline]] Status reclaim(Runtime& runtime, const Target& target, const Status& failure,
                                 FunctionRef<Status()> attempt) {
  InsideHook::defer_cancellation();
  Status status = failure;
  const Clock::duration wait = runtime.settings().wait;
  const auto try_on = [&](DeviceMemory* device, bool may_wait) {
    if (device == nullptr || !status.is_short()) return;
    status = device->reclaim({.bytes = target.bytes,
                              .wait = may_wait ? wait : Clock::duration{},
                              .failure = status,
                              .may_swap = may_wait},
                             attempt);
  };
  if (target.device != nullptr) {
    try_on(target.device, true);
  } else {
    // The driver does not say which card is short. All are tried before any is waited for.
    DeviceMemory* current = runtime.current_device();
    const auto suspect = [&] {
      return status.is_over_limit() ? runtime.device(status.shortage.device) : current;
    };
    DeviceMemory* first = suspect();
    try_on(first, false);
    for (const auto& device : runtime.devices()) {
      if (device.get() != first && device->pool() != nullptr) try_on(device.get(), false);
    }
    DeviceMemory* last = status.is_short() ? suspect() : nullptr;
    if (last != nullptr && (wait > Clock::duration::zero() || memory::SwapWait::is_possible(*last)))
      try_on(last, true);
  }
  note_refusal(runtime, status, target.bytes);
  return status;
}

Status register_current_context(Runtime& runtime, Context*& context) {
  return retry_on_oom(runtime, {}, [&] { return runtime.find_current_context(context); });
}

Status open_pool(Runtime& runtime, DeviceMemory& device) {
  return retry_on_oom(runtime, {&device, heap::kPage}, [&] {
    if (device.open_pool() != nullptr) return CUDA_SUCCESS;
    return device.runs_without_pool() ? CUDA_ERROR_NOT_SUPPORTED : CUDA_ERROR_OUT_OF_MEMORY;
  });
}

bool prepare_for_swap(Runtime& runtime) {
  const DeviceMemory* device = runtime.settings().swap > 0 ? runtime.current_device() : nullptr;
  if (device == nullptr ||
      ((device->pool() != nullptr || device->runs_without_pool()) && runtime.current_context() != nullptr))
    return false;
  Context* context = nullptr;
  if (register_current_context(runtime, context) == CUDA_SUCCESS)
    open_pool(runtime, runtime.device_of(*context));
  return true;
}

void note_refusal(Runtime& runtime, const Status& status, std::uint64_t bytes) {
  if (status.is_over_limit())
    runtime.device(status.shortage.device)->note_refusal(bytes > 0 ? bytes : status.shortage.bytes);
}

void restore_headroom(Runtime& runtime) {
  if (DeviceMemory* device = runtime.current_device()) device->give_back_surplus();
}

}  // namespace hbmshim::api
