#include "shim/api/retry.h"

#include "shim/base/inside_hook.h"

namespace hbmshim::api {

[[gnu::noinline]] Status reclaim(Runtime& runtime, const Target& target, const Status& failure,
                                 FunctionRef<Status()> attempt) {
  InsideHook::defer_cancellation();
  Status status = failure;
  const auto try_on = [&](DeviceMemory* device, Clock::duration wait) {
    if (device != nullptr && status.is_short())
      status = device->reclaim({target.bytes, 0, wait, status}, attempt);
  };
  const Clock::duration wait = runtime.settings().wait;
  if (target.device != nullptr) {
    try_on(target.device, wait);
  } else {
    // The driver does not say which card is short. All are tried before any is waited for.
    DeviceMemory* current = runtime.current_device();
    const auto suspect = [&] {
      return status.is_over_limit() ? runtime.device(status.shortage.device) : current;
    };
    DeviceMemory* first = suspect();
    try_on(first, {});
    for (const auto& device : runtime.devices()) {
      if (device.get() != first && device->pool() != nullptr) try_on(device.get(), {});
    }
    if (wait > Clock::duration::zero()) try_on(suspect(), wait);
  }
  note_refusal(runtime, status, target.bytes);
  return status;
}

void note_refusal(Runtime& runtime, const Status& status, std::uint64_t bytes) {
  if (status.is_over_limit())
    runtime.device(status.shortage.device)->note_refusal(bytes > 0 ? bytes : status.shortage.bytes);
}

void restore_headroom(Runtime& runtime) {
  if (DeviceMemory* device = runtime.current_device()) device->give_back_surplus();
}

}  // namespace hbmshim::api
