// Tells `--uvm` of the calls that concern it. No lock of ours may be held.
#pragma once

#include "shim/api/call.h"

namespace hbmshim::api {

// `describe(index)` gives each of the call's ranges in turn, without its origin.
template <typename Describe>
void record_hints(Runtime& runtime, std::size_t count, const Describe& describe) {
  if (runtime.uvm() == nullptr) [[likely]]
    return;
  const trace::Origin origin = runtime.recorder()->origin();
  for (std::size_t index = 0; index < count; ++index) {
    trace::Hint hint = describe(index);
    hint.origin = origin;
    runtime.uvm()->note(hint);
  }
}

// Pages move until the free returns, as it waits for kernels. Memory that is freed in a stream's order is in
// use for longer still, and keeps its address until another allocation takes it.
template <typename Call>
CUresult ending_region(Runtime& runtime, CUdeviceptr address, const Call& call) {
  if (runtime.uvm() == nullptr || runtime.addresses().pool_containing(address) != nullptr) [[likely]]
    return call();
  uvm::EventRouter& router = runtime.uvm()->router();
  const std::uint64_t regions = router.regions();
  HBMSHIM_TRY(call());
  router.end(address, regions);
  return CUDA_SUCCESS;
}

}  // namespace hbmshim::api
