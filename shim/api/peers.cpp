#include "shim/api/peers.h"

#include <algorithm>

#include "shim/api/address_info.h"
#include "shim/api/retry.h"
#include "shim/driver/scopes.h"
#include "shim/memory/growable.h"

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
  for (const auto& import : runtime.addresses().all<memory::Import>()) {
    if (import->owner() == owner) import->block.allow_peer(user->device());
  }
  return CUDA_SUCCESS;
}

bool open_to(Runtime& runtime, const AddressInfo& info, CUdevice device) {
  const CUresult result = info.import != nullptr ? info.import->block.allow_peer(device)
                                                 : runtime.device_of(*info.owner).allow_peer(device);
  return result == CUDA_SUCCESS;
}

// Null for anything but device memory that belongs to a context.
CUcontext context_holding(Runtime& runtime, CUdeviceptr address) {
  const CUdeviceptr query_address = locate(runtime, address).query_address;
  CUmemorytype type = CU_MEMORYTYPE_HOST;
  CUcontext context = nullptr;
  driver::cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, query_address);
  if (type == CU_MEMORYTYPE_DEVICE)
    driver::cuPointerGetAttribute(&context, CU_POINTER_ATTRIBUTE_CONTEXT, query_address);
  return context;
}

// To queries a growable buffer is the mapped memory that it is, but shrinking it waits as a free does.
AddressInfo locate_operand(Runtime& runtime, CUdeviceptr address) {
  AddressInfo info = locate(runtime, address);
  const auto buffer = info.owner == nullptr ? runtime.addresses().around<memory::Growable>(address) : nullptr;
  if (buffer != nullptr && !buffer->is_closed()) info.owner = buffer->owner();
  return info;
}

// As part of a blocking call, which the driver allows beside a capture.
CUresult finish_transfer(CUstream stream) {
  const driver::RelaxedCapture relaxed;
  return driver::cuStreamSynchronize(stream);
}

CUresult copy_through_peer_form(Runtime& runtime, const Transfer& copy, DriverCall call) {
  CUcontext to = context_holding(runtime, copy.addresses[0]);
  CUcontext from = context_holding(runtime, copy.addresses[1]);
  if (to == nullptr || from == nullptr) return call();
  HBMSHIM_TRY(
      driver::cuMemcpyPeerAsync(copy.addresses[0], to, copy.addresses[1], from, copy.bytes, copy.stream));
  return copy.blocking ? finish_transfer(copy.stream) : CUDA_SUCCESS;
}

// Makes every later free in the `owners` wait for the transfer just put in `stream`.
void make_frees_wait(const std::vector<Context*>& owners, Context& user, CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_ACTIVE;
  driver::cuStreamIsCapturing(stream, &status);
  // A captured transfer runs whenever its graph is launched.
  const bool noted = status == CU_STREAM_CAPTURE_STATUS_NONE && user.note_transfer(stream) == CUDA_SUCCESS;
  for (Context* owner : owners)
    owner->add_peer_user(user, noted ? Context::Reach::kTransfers : Context::Reach::kGraphs);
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

CUresult transfer(Runtime& runtime, const Transfer& transfer, DriverCall call) {
  bool must_finish = false;
  Context* user = nullptr;
  std::vector<Context*> owners;
  bool reachable = true;
  for (const CUdeviceptr address : transfer.addresses) {
    const AddressInfo info = locate_operand(runtime, address);
    if (info.owner == nullptr) continue;
    must_finish |= info.sync_memops && transfer.blocking;
    if (user == nullptr) {
      const CUresult found =
          retry_on_oom(runtime, {}, [&] { return runtime.find_context_of(transfer.stream, user); }).code;
      if (found != CUDA_SUCCESS) return found == CUDA_ERROR_OUT_OF_MEMORY ? found : call();
    }
    if (info.owner == user) continue;
    if (transfer.form != Transfer::Form::kPeer && !open_to(runtime, info, user->device())) reachable = false;
    if (std::find(owners.begin(), owners.end(), info.owner) == owners.end()) owners.push_back(info.owner);
  }

  const bool reroute = !reachable && transfer.form == Transfer::Form::kLinear;
  HBMSHIM_TRY(reroute ? copy_through_peer_form(runtime, transfer, call) : call());
  if (!owners.empty()) make_frees_wait(owners, *user, transfer.stream);
  return must_finish && !runtime.captures().includes(transfer.stream) ? finish_transfer(transfer.stream)
                                                                      : CUDA_SUCCESS;
}

}  // namespace hbmshim::api
