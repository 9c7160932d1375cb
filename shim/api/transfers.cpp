#include "shim/api/transfers.h"

#include <algorithm>

#include "shim/api/address_info.h"
#include "shim/api/retry.h"
#include "shim/base/scope_exit.h"
#include "shim/driver/scopes.h"
#include "shim/memory/growable.h"
#include "shim/work/ordering.h"

namespace hbmshim::api {
namespace {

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

bool is_open_to(Runtime& runtime, const AddressInfo& info, CUdevice device) {
  return info.import != nullptr ? info.import->range->chunks.is_open_to(device)
                                : runtime.device_of(*info.owner).is_open_to(device);
}

struct Home {
  CUdevice device = -1;         // negative for host and managed memory, which every device reaches
  CUcontext context = nullptr;  // null also for mapped and stream-ordered memory
};

Home home_of(Runtime& runtime, CUdeviceptr address) {
  const AddressInfo info = locate_operand(runtime, address);
  if (info.owner != nullptr) return {info.owner->device(), info.owner->handle()};
  // The driver's answer would depend on where it lies just now.
  if (const auto memory = runtime.physicals().around(address); memory != nullptr && memory->home() != nullptr)
    return {memory->home()->device};
  Home home;
  unsigned type = 0;
  unsigned managed = 0;
  std::array attributes = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
                           CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, CU_POINTER_ATTRIBUTE_CONTEXT};
  std::array<void*, 4> values = {&type, &managed, &home.device, &home.context};
  driver::cuPointerGetAttributes(attributes.size(), attributes.data(), values.data(), info.query_address);
  return type == CU_MEMORYTYPE_DEVICE && managed == 0 ? home : Home{};
}

// Makes `waiter` wait for the work that is now in `stream`, which is one of `context`'s.
CUresult order(CUstream waiter, CUcontext waiters_context, CUstream stream, CUcontext context) {
  return work::order_after(waiter, waiters_context, context,
                           [&](CUevent event) { return driver::cuEventRecord(event, stream); });
}

// In the order of the program's stream. The stream is a new one, as a shared one would join those of the
// program.
CUresult run_in(Runtime& runtime, const Context& owner, const Transfer& transfer) {
  const driver::RelaxedCapture relaxed;
  CUcontext user = nullptr;
  HBMSHIM_TRY(driver::cuStreamGetCtx(transfer.stream, &user));
  const driver::ScopedContext scope(owner.handle());
  HBMSHIM_TRY(scope.status());
  CUstream own = nullptr;
  const auto create = [&] { return driver::cuStreamCreate(&own, CU_STREAM_NON_BLOCKING); };
  HBMSHIM_TRY(retry_on_oom(runtime, {&runtime.device_of(owner)}, create).code);
  const ScopeExit destroy([&] { driver::logged(driver::cuStreamDestroy_v2, own); });
  HBMSHIM_TRY(order(own, owner.handle(), transfer.stream, user));
  HBMSHIM_TRY(transfer.call_on(own));
  return order(transfer.stream, user, own, owner.handle());
}

CUresult copy_through_peer_form(Runtime& runtime, const Context& user, const Transfer& transfer) {
  const auto context_of = [&](CUdeviceptr address) {
    CUcontext context = home_of(runtime, address).context;
    return context != nullptr ? context : user.handle();
  };
  // Between two devices, a copy on the legacy stream is ordered with the work of both, as these forms are.
  const bool orders_both = transfer.blocking && transfer.stream == CU_STREAM_LEGACY;
  for (CUDA_MEMCPY3D_PEER& copy : transfer.describe()) {
    copy.dstContext = context_of(copy.dstDevice);
    copy.srcContext = context_of(copy.srcDevice);
    if (copy.dstPitch != 0 || copy.srcPitch != 0 || copy.Height != 1 || copy.Depth != 1) {
      HBMSHIM_TRY(orders_both ? driver::cuMemcpy3DPeer(&copy)
                              : driver::cuMemcpy3DPeerAsync(&copy, transfer.stream));
      continue;
    }
    const CUdeviceptr to = copy.dstDevice + copy.dstXInBytes;
    const CUdeviceptr from = copy.srcDevice + copy.srcXInBytes;
    HBMSHIM_TRY(orders_both
                    ? driver::cuMemcpyPeer(to, copy.dstContext, from, copy.srcContext, copy.WidthInBytes)
                    : driver::cuMemcpyPeerAsync(to, copy.dstContext, from, copy.srcContext, copy.WidthInBytes,
                                                transfer.stream));
  }
  return CUDA_SUCCESS;
}

// The user's device has no access to memory of `owner`'s. Giving it some would switch on peer traffic that
// the program never asked for, and that some machines only claim to have. So that is the last way.
CUresult reach_without_access(Runtime& runtime, const Context& user, const Context& owner,
                              const Transfer& transfer) {
  const auto all_lie = [&](const auto& where) {
    return std::ranges::all_of(transfer.addresses,
                               [&](CUdeviceptr address) { return where(home_of(runtime, address).device); });
  };
  const bool stays_on_devices =
      !transfer.has_host_pointer && all_lie([](CUdevice device) { return device >= 0; });
  if (!transfer.has_array && !runtime.captures().includes(transfer.stream)) {
    if (all_lie([&](CUdevice device) { return device < 0 || device == owner.device(); })) {
      HBMSHIM_TRY(run_in(runtime, owner, transfer));
      // Even the blocking forms make the host wait only for its own memory.
      return transfer.blocking && !stays_on_devices ? finish_transfer(transfer.stream) : CUDA_SUCCESS;
    }
    if (stays_on_devices)
      return retry_on_oom(runtime, {}, [&] { return copy_through_peer_form(runtime, user, transfer); }).code;
  }
  for (const CUdeviceptr address : transfer.addresses) {
    const AddressInfo info = locate_operand(runtime, address);
    if (info.import != nullptr) {
      info.import->range->chunks.allow_peer(user.device());
    } else if (info.owner != nullptr) {
      runtime.device_of(*info.owner).allow_peer(user.device());
    }
  }
  return transfer.call_on(transfer.stream);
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

CUresult transfer(Runtime& runtime, const Transfer& transfer) {
  bool must_finish = false;
  Context* user = nullptr;
  std::vector<Context*> owners;
  const Context* closed = nullptr;
  for (const CUdeviceptr address : transfer.addresses) {
    const AddressInfo info = locate_operand(runtime, address);
    if (info.owner == nullptr) continue;
    must_finish |= info.sync_memops && transfer.blocking;
    if (user == nullptr) {
      const CUresult found =
          retry_on_oom(runtime, {}, [&] { return runtime.find_context_of(transfer.stream, user); }).code;
      if (found != CUDA_SUCCESS)
        return found == CUDA_ERROR_OUT_OF_MEMORY ? found : transfer.call_on(transfer.stream);
    }
    if (info.owner == user) continue;
    if (!transfer.is_peer_form && !is_open_to(runtime, info, user->device())) closed = info.owner;
    if (info.mem_pool != nullptr) continue;  // the program orders its free itself
    if (std::find(owners.begin(), owners.end(), info.owner) == owners.end()) owners.push_back(info.owner);
  }

  HBMSHIM_TRY(closed != nullptr ? reach_without_access(runtime, *user, *closed, transfer)
                                : transfer.call_on(transfer.stream));
  if (!owners.empty()) make_frees_wait(owners, *user, transfer.stream);
  return must_finish && !runtime.captures().includes(transfer.stream) ? finish_transfer(transfer.stream)
                                                                      : CUDA_SUCCESS;
}

}  // namespace hbmshim::api
