// Takes a call that is short of memory to the device that can find some.
#pragma once

#include "shim/api/call.h"

namespace hbmshim::api {

struct Target {
  DeviceMemory* device = nullptr;  // null: unknown, most likely the current context's
  std::uint64_t bytes = 0;         // 0: unknown
};

// `attempt` has just ended in `failure`, without any other effect. See memory::Reclaimer.
Status reclaim(Runtime& runtime, const Target& target, const Status& failure, FunctionRef<Status()> attempt);

template <typename Attempt>
Status retry_on_oom(Runtime& runtime, const Target& target, const Attempt& attempt) {
  driver::Gate::wait_while_away();
  const Status status = attempt();
  return status.is_short() ? reclaim(runtime, target, status, attempt) : status;
}

// Each finds room for what it does, if it must.
Status register_current_context(Runtime& runtime, Context*& context);
Status open_pool(Runtime& runtime, DeviceMemory& device);
// The same with HBMSHIM_SWAP, under which a full card must not send the first block to the driver: it could
// never leave. Returns whether it was needed.
bool prepare_for_swap(Runtime& runtime);

// For a request that has failed for good: counts and explains it, if a limit is why.
void note_refusal(Runtime& runtime, const Status& status, std::uint64_t bytes);

// For a call that cannot be repeated: brings the current device's free memory up to the pool's headroom.
void restore_headroom(Runtime& runtime);

}  // namespace hbmshim::api
