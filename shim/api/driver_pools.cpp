#include "shim/api/driver_pools.h"

#include <array>

#include "shim/api/allocate.h"
#include "shim/api/retry.h"

namespace hbmshim::api {
namespace {

// Leaves `found` null if the pool takes no memory of a device, or if the driver is going to refuse the call.
CUresult find_device(Runtime& runtime, CUmemoryPool& pool, CUstream stream, DeviceMemory*& found) {
  if (pool == nullptr) {
    Context* context = nullptr;
    if (retry_on_oom(runtime, {}, [&] { return runtime.find_context_of(stream, context); }) != CUDA_SUCCESS)
      return CUDA_SUCCESS;
    HBMSHIM_TRY(driver::cuDeviceGetMemPool(&pool, context->device()));
  }
  for (const auto& device : runtime.devices()) {
    if (device->quota().watches(pool)) found = device.get();
  }
  for (const auto& device : runtime.devices()) {
    if (found != nullptr) break;
    CUmemoryPool standard = nullptr;
    const CUresult result = driver::cuDeviceGetDefaultMemPool(&standard, device->ordinal());
    if (result != CUDA_ERROR_NOT_SUPPORTED) HBMSHIM_TRY(result);
    if (standard != pool) continue;
    device->quota().watch(pool);
    found = device.get();
  }
  return CUDA_SUCCESS;
}

// A pool of managed memory reserves nothing on a device. Its blocks take nothing until they are touched, so
// they can be charged after the call.
Status charged_if_managed(Runtime& runtime, const CUdeviceptr* address, std::size_t bytes, CUstream stream,
                          DriverCall call) {
  HBMSHIM_TRY(call());
  unsigned managed = 0;
  if (runtime.has_group()) driver::cuPointerGetAttribute(&managed, CU_POINTER_ATTRIBUTE_IS_MANAGED, *address);
  if (managed == 0) return CUDA_SUCCESS;
  const Status status =
      allocate_in_driver(runtime, memory::Region::kManaged, address, bytes, [] { return CUDA_SUCCESS; });
  if (!status.is_short()) return CUDA_SUCCESS;
  driver::cuMemFreeAsync(*address, stream);
  return status;
}

// The context that would own the block if it spilled. Null for a pool that the program made: it may export
// that, or count on its size.
Context* spilling_owner(Runtime& runtime, const DeviceMemory& device, CUmemoryPool pool, CUstream stream) {
  CUmemoryPool standard = nullptr;
  Context* owner = nullptr;
  if (driver::cuDeviceGetDefaultMemPool(&standard, device.ordinal()) != CUDA_SUCCESS || pool != standard ||
      runtime.find_context_of(stream, owner) != CUDA_SUCCESS)
    return nullptr;
  return owner->device() == device.ordinal() && owner == runtime.current_context() ? owner : nullptr;
}

memory::Grant serve_async(Runtime& runtime, DeviceMemory& device, const AsyncRequest& request,
                          DriverCall call) {
  using memory::Margin;
  const std::size_t bytes = request.bytes;
  const auto attempt = [&](Margin margin) { return attempt_async_in_driver(device, request, margin, call); };
  Context* owner = nullptr;
  if (runtime.settings().spill > 0 && bytes > 0) {
    // First, so that a request which fits pays for none of the rest.
    if (const Status status = attempt(Margin::kKeep); !status.is_short()) return {status};
    owner = spilling_owner(runtime, device, request.pool, request.stream);
  }
  if (owner == nullptr) {
    // Under a limit, the shortage says how much the pool's spare bytes do not cover.
    const Target target{&device, bytes > device.card().bytes ? bytes : 0};
    return {retry_on_oom(runtime, target, [&] { return attempt(Margin::kUse); })};
  }

  const memory::Grant grant =
      device.allocate({memory::Request::Preference::kDriverOnly, bytes, owner}, attempt);
  note_refusal(runtime, grant.status, bytes);
  return grant;
}

Outcome async_outcome(Runtime& runtime, const DeviceMemory* device, CUdeviceptr address, std::size_t bytes) {
  if (device == nullptr) device = runtime.current_device();
  trace::Allocation allocation{.route = trace::Route::kStreamOrdered,
                               .device = device != nullptr ? device->ordinal() : 0,
                               .address = address,
                               .requested = bytes,
                               .taken = round_up(bytes, heap::kGrain)};
  // The driver would call a block of the pool host memory while a split has left it there.
  if (address == 0 || runtime.addresses().pool_containing(address) != nullptr) return {allocation};
  unsigned managed = 0;
  unsigned type = CU_MEMORYTYPE_DEVICE;
  std::array attributes = {CU_POINTER_ATTRIBUTE_IS_MANAGED, CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                           CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
  std::array<void*, attributes.size()> values = {&managed, &type, &allocation.device};
  driver::cuPointerGetAttributes(attributes.size(), attributes.data(), values.data(), address);
  if (managed != 0) {
    allocation.route = trace::Route::kManaged;
  } else if (type == CU_MEMORYTYPE_HOST) {
    allocation.device = trace::kHost;
  }
  return {allocation};
}

}  // namespace

CUresult allocate_async_in_driver(Runtime& runtime, AsyncRequest request, DriverCall call) {
  const std::size_t bytes = request.bytes;
  if (!runtime.has_group_or_trace() || request.address == nullptr)
    return retry_on_oom(runtime, {.bytes = bytes}, call).code;
  // A captured allocation becomes part of a graph, and takes memory when that is launched.
  if (runtime.captures().includes(request.stream)) {
    HBMSHIM_TRY(retry_on_oom(runtime, {}, call).code);
    if (trace::Recorder* recorder = runtime.recorder())
      runtime.graph_steps().note_captured(*request.address, recorder->origin());
    return CUDA_SUCCESS;
  }

  DeviceMemory* device = nullptr;
  if (runtime.has_group()) HBMSHIM_TRY(find_device(runtime, request.pool, request.stream, device));
  const auto elsewhere = [&] {
    return charged_if_managed(runtime, request.address, bytes, request.stream, call);
  };
  return finish_async(runtime, device, request,
                      device != nullptr ? serve_async(runtime, *device, request, call)
                                        : memory::Grant{retry_on_oom(runtime, {.bytes = bytes}, elsewhere)});
}

Status attempt_async_in_driver(DeviceMemory& device, const AsyncRequest& request, memory::Margin margin,
                               DriverCall call) {
  const auto may_grow_by = [&](std::uint64_t growth) {
    return margin == memory::Margin::kKeep ? device.check_spill_margin(growth) : Status();
  };
  return device.quota().allocate_async(
      {request.address, request.bytes, request.pool, request.stream, may_grow_by}, call, device);
}

CUresult finish_async(Runtime& runtime, DeviceMemory* device, const AsyncRequest& request,
                      const memory::Grant& grant) {
  const bool has_spilled = grant.source == memory::Grant::Source::kSpill;
  if (has_spilled) {
    // Which peers cuMemPoolSetAccess has let into the driver's pool is not known, so it is all of them.
    std::vector<CUdevice> peers;
    device->card().reached_by(peers);
    for (const CUdevice peer : peers) device->spill_pool()->allow_peer(peer);
  }
  // The driver clears the result of a request that it refuses.
  if (grant.address != 0 || grant.status.is_short()) *request.address = grant.address;
  if (request.bytes == 0) return grant.status.code;  // it succeeds, with a null pointer
  return traced(runtime, grant.status, [&](bool succeeded) {
    if (has_spilled) return spill_outcome(runtime, grant.address, request.bytes);
    return async_outcome(runtime, device, succeeded ? *request.address : 0, request.bytes);
  });
}

}  // namespace hbmshim::api
