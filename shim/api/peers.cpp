#include "shim/api/peers.h"

#include "shim/api/retry.h"
#include "shim/driver/clean_up.h"

namespace hbmshim::api {
namespace {

CUresult find_context(Runtime& runtime, CUcontext handle, Context*& context) {
  return retry_on_oom(runtime, {}, [&] { return runtime.find_context(handle, context); }).code;
}

CUresult find_user_and_owner(Runtime& runtime, CUcontext peer, Context*& user, Context*& owner) {
  CUcontext current = nullptr;
  HBMSHIM_TRY(driver::cuCtxGetCurrent(&current));
  HBMSHIM_TRY(find_context(runtime, current, user));
  return find_context(runtime, peer, owner);
}

CUresult admit(Runtime& runtime, CUcontext peer) {
  Context* user = nullptr;
  Context* owner = nullptr;
  HBMSHIM_TRY(find_user_and_owner(runtime, peer, user, owner));
  HBMSHIM_TRY(
      retry_on_oom(runtime, {}, [&] { return runtime.device_of(*owner).allow_peer(user->device()); }).code);
  owner->add_peer_user(*user, Context::Reach::kAllWork);
  for (const auto& range : runtime.addresses().all<memory::ImportedRange>()) {
    if (range->owner() == owner) range->chunks.allow_peer(user->device());
  }
  return CUDA_SUCCESS;
}

}  // namespace

CUresult enable_peer_access(Runtime& runtime, CUcontext peer, DriverCall call) {
  HBMSHIM_TRY(retry_on_oom(runtime, {}, call).code);
  const CUresult result = admit(runtime, peer);
  if (result != CUDA_SUCCESS) driver::logged(driver::cuCtxDisablePeerAccess, peer);
  return result;
}

// The chunks stay open to the device: another of its contexts, or a copy in flight, may be using them.
CUresult disable_peer_access(Runtime& runtime, CUcontext peer, DriverCall call) {
  HBMSHIM_TRY(call());
  Context* user = nullptr;
  Context* owner = nullptr;
  if (find_user_and_owner(runtime, peer, user, owner) != CUDA_SUCCESS) return CUDA_SUCCESS;
  // Work that was launched with access may still be running.
  const auto no_capture = runtime.captures().exclude(PassKind::kWaitsForGpu);
  if (no_capture && driver::cuCtxSynchronize() == CUDA_SUCCESS) owner->narrow_peer_user(*user);
  return CUDA_SUCCESS;
}

}  // namespace hbmshim::api
