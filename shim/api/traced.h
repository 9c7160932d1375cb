// Puts allocations, frees and refusals in the trace. Without a recorder, each function only makes its call.
// No lock of ours may be held.
#pragma once

#include "shim/api/call.h"
#include "shim/base/inside_hook.h"

namespace hbmshim::api {

// What a call asked for and, if it succeeded, what it got.
struct Outcome {
  trace::Allocation allocation;    // the origin is filled in later
  const Context* owner = nullptr;  // null if it outlives every context
  trace::Key key{trace::Key::Kind::kAddress, allocation.address};
};

// Records an allocation, or a refusal if `result` is "out of memory", which is logged too.
void record_outcome(Runtime& runtime, const Status& result, Outcome outcome);

// Returns the code of `result`. `describe` takes whether the call succeeded, and gives the Outcome.
template <typename Describe>
CUresult traced(Runtime& runtime, const Status& result, const Describe& describe) {
  if (runtime.recorder() != nullptr && (result == CUDA_SUCCESS || result == CUDA_ERROR_OUT_OF_MEMORY))
      [[unlikely]]
    record_outcome(runtime, result, describe(result == CUDA_SUCCESS));
  return result.code;
}

template <typename Call>
CUresult traced_free(Runtime& runtime, const trace::Key& key, const Call& call) {
  trace::Recorder* recorder = runtime.recorder();
  std::uint64_t allocations = 0;
  if (recorder != nullptr) [[unlikely]] {
    InsideHook::defer_cancellation();
    allocations = recorder->allocations();
  }
  const CUresult result = call();
  if (recorder != nullptr && result == CUDA_SUCCESS) [[unlikely]]
    recorder->freed(key, allocations);
  return result;
}

// For memory of the current context. `address` is 0 for a refusal.
Outcome in_current_context(Runtime& runtime, trace::Route route, std::uint64_t address,
                           std::uint64_t requested, std::uint64_t taken);

// For a block that the current context has got from a spill pool.
Outcome spill_outcome(Runtime& runtime, CUdeviceptr address, std::uint64_t requested);

// The key for memory that can outlive the name that the program has for it, and is freed with `charged`.
trace::Key ends_with(Runtime& runtime, quota::ChargedAllocation& charged);

inline trace::Key key_of(const quota::ChargedAllocation& charged) {
  return {trace::Key::Kind::kOwnRecord, reinterpret_cast<std::uintptr_t>(&charged)};
}
inline trace::Key key_of(CUdeviceptr address) { return {trace::Key::Kind::kAddress, address}; }

}  // namespace hbmshim::api
