// Finds memory for a call that the pools would otherwise starve.
#pragma once

#include "shim/api/call.h"

namespace hbmshim::api {

struct Need {
  Device* device = nullptr;     // null: unknown, most likely the current context's
  std::uint64_t bytes = 0;      // 0: unknown
  std::uint64_t spillable = 0;  // how much of it may end up on the host
};

// `attempt` has just failed for lack of memory, without any other effect. Tries it again after each of:
// giving back idle chunks in doubling steps, asking other processes for theirs, waiting for the GPU to
// finish with freed blocks, and waiting as long as HBMSHIM_WAIT says. Then it tries `last_resort`
// once. Counts and explains a refusal.
CUresult retry_with_room(
    Runtime& runtime, const Need& need, DriverCall attempt,
    DriverCall last_resort = [] { return CUDA_ERROR_OUT_OF_MEMORY; });

// Set when retry_with_room gives up on the calling thread: whether for the limit, and not for the card.
bool& limit_refused_last();

template <typename Attempt>
CUresult retry_on_oom(Runtime& runtime, const Need& need, const Attempt& attempt) {
  const CUresult result = attempt();
  return result == CUDA_ERROR_OUT_OF_MEMORY ? retry_with_room(runtime, need, attempt) : result;
}

// For a call that cannot be repeated: brings the current device's free memory up to the pool's headroom.
void make_room_first(Runtime& runtime);

// Shrinks a pool by what the live managed memory and the headroom need.
void give_back_surplus(Runtime& runtime, Device& device);

}  // namespace hbmshim::api
