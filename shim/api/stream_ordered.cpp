#include "shim/api/stream_ordered.h"

#include <array>

#include "shim/api/charged.h"
#include "shim/api/retry.h"
#include "shim/api/spill.h"
#include "shim/api/traced.h"
#include "shim/driver/scopes.h"

namespace hbmshim::api {
namespace {

using runtime::DriverPools;

// Null if the pool takes no memory of a device, or if the driver is going to refuse the call.
Device* device_of(Runtime& runtime, CUmemoryPool& pool, CUstream stream) {
  if (pool == nullptr) {
    Context* context = nullptr;
    if (retry_on_oom(runtime, {}, [&] { return runtime.contexts().find_of(stream, context); }) !=
        CUDA_SUCCESS)
      return nullptr;
    if (!driver::insist(driver::cuDeviceGetMemPool, &pool, context->device().ordinal())) return nullptr;
  }
  for (Device& device : runtime.devices()) {
    if (device.meter()->elastic.watches(pool)) return &device;
  }
  for (Device& device : runtime.devices()) {
    CUmemoryPool standard = nullptr;
    if (!driver::insist(driver::cuDeviceGetDefaultMemPool, &standard, device.ordinal()) || standard != pool)
      continue;
    device.meter()->elastic.watch(pool);
    return &device;
  }
  return nullptr;
}

// A pool of managed memory has no reserve on a device. Its blocks take nothing until they are touched, so
// they can be charged after the call.
CUresult charged_if_managed(Runtime& runtime, const CUdeviceptr* address, std::size_t bytes, CUstream stream,
                            DriverCall call) {
  HBMSHIM_TRY(call());
  unsigned managed = 0;
  driver::cuPointerGetAttribute(&managed, CU_POINTER_ATTRIBUTE_IS_MANAGED, *address);
  if (managed == 0 ||
      charged_managed(runtime, address, bytes, [] { return CUDA_SUCCESS; }) != CUDA_ERROR_OUT_OF_MEMORY)
    return CUDA_SUCCESS;
  driver::cuMemFreeAsync(*address, stream);
  return CUDA_ERROR_OUT_OF_MEMORY;
}

// A request that the pool's reserve covers claims nothing and leaves the ledger alone. The pool may grow all
// the same, when that reserve is in pieces or still busy, so what counts is its figure afterwards.
CUresult charged_async(Device& device, const CUdeviceptr* address, std::size_t bytes, CUmemoryPool pool,
                       CUstream stream, bool keep_reserve, DriverCall call) {
  runtime::DeviceQuota& meter = *device.meter();
  const auto turn = meter.account.has_limit() ? meter.elastic.take_turn() : DriverPools::Turn();
  HBMSHIM_TRY(check_undos(device, bytes));
  const DriverPools::Request request(meter.elastic, bytes);
  const DriverPools::Reserve before = DriverPools::of_pool(pool);
  const std::uint64_t missing = saturating_sub(bytes, request.spare_in(before));
  const std::uint64_t estimate =
      missing <= device.card_bytes() ? round_up(missing, DriverPools::kStep) : missing;
  if (keep_reserve && estimate > 0) HBMSHIM_TRY(check_reserve(device, estimate));
  std::uint64_t growth = 0;
  {
    quota::Charge charge(estimate > 0 ? &meter.account : nullptr, estimate);
    if (!charge) return CUDA_ERROR_OUT_OF_MEMORY;
    HBMSHIM_TRY(call());
    growth = saturating_sub(DriverPools::of_pool(pool).reserved, before.reserved);
    if (estimate > 0) meter.book_elastic(charge);
  }
  if (growth <= estimate && !meter.elastic.has_unsettled_undo()) return CUDA_SUCCESS;
  return keep_or_undo_elastic(device, bytes, [&] {
    const driver::RelaxedCapture relaxed;
    driver::cuMemFreeAsync(*address, stream);
    drain_briefly(stream);
    driver::cuMemPoolTrimTo(pool, 0);
  });
}

// The context that would own the block if it spilled. Null for a pool that the program made: it may export
// that, or count on its size.
Context* spilling_owner(Runtime& runtime, const Device& device, CUmemoryPool pool, CUstream stream) {
  CUmemoryPool standard = nullptr;
  Context* owner = nullptr;
  if (driver::cuDeviceGetDefaultMemPool(&standard, device.ordinal()) != CUDA_SUCCESS || pool != standard ||
      runtime.contexts().find_of(stream, owner) != CUDA_SUCCESS)
    return nullptr;
  return &owner->device() == &device && owner == runtime.contexts().current() ? owner : nullptr;
}

CUresult charged_or_spilled(Runtime& runtime, Device& device, CUdeviceptr* address, std::size_t bytes,
                            CUmemoryPool pool, CUstream stream, DriverCall call) {
  const auto attempt = [&](bool keep_reserve) {
    return charged_async(device, address, bytes, pool, stream, keep_reserve, call);
  };
  // First, so that a request which fits pays for none of the rest.
  if (const CUresult result = attempt(true); result != CUDA_ERROR_OUT_OF_MEMORY) return result;
  Context* owner = spilling_owner(runtime, device, pool, stream);
  if (owner == nullptr) return retry_on_oom(runtime, {&device}, [&] { return attempt(false); });
  CUdeviceptr spilled = 0;
  HBMSHIM_TRY(with_spill(runtime, *owner, bytes, spilled, attempt));
  if (spilled == 0) return CUDA_SUCCESS;
  // Which peers the program has let into the driver's pool is not known, so it is all of them.
  for (const CUdevice peer : device.reached_by()) device.spill_pool()->grant(peer);
  *address = spilled;
  return CUDA_SUCCESS;
}

Outcome async_outcome(Runtime& runtime, const Device* device, CUdeviceptr address, std::size_t bytes) {
  if (device == nullptr) device = runtime.current_device();
  trace::Allocation allocation{.route = trace::Route::kStreamOrdered,
                               .device = device != nullptr ? device->ordinal() : 0,
                               .address = address,
                               .requested = bytes,
                               .taken = round_up(bytes, heap::kGrain)};
  if (address == 0) return {allocation};
  note_spill(runtime, allocation);
  if (allocation.route == trace::Route::kSpill) return {allocation, runtime.contexts().current()};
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

// Then spill has no reserve to guard, and the keeper finds what the driver's pools take.
bool is_far_from_spilling(Runtime& runtime, std::size_t bytes) {
  bool roomy = false;
  for (const Device& device : runtime.devices()) {
    if (!device.has_keeper()) continue;
    if (!device.is_roomy() || bytes > device.card_bytes() / 16) return false;
    roomy = true;
  }
  return roomy;
}

}  // namespace

CUresult allocate_async(Runtime& runtime, CUdeviceptr* address, std::size_t bytes, CUmemoryPool pool,
                        CUstream stream, DriverCall call) {
  if (!runtime.keeps_holdings() || address == nullptr) return retry_on_oom(runtime, {}, call);
  if (is_far_from_spilling(runtime, bytes)) {
    if (const CUresult result = call(); result != CUDA_ERROR_OUT_OF_MEMORY) return result;
  }
  // A captured allocation becomes part of a graph, and takes memory when that is launched.
  if (runtime.captures().includes(stream)) {
    HBMSHIM_TRY(retry_on_oom(runtime, {}, call));
    if (trace::Recorder* recorder = runtime.recorder())
      runtime.graph_steps().note_captured(*address, recorder->origin());
    return CUDA_SUCCESS;
  }

  Device* device = runtime.is_metered() ? device_of(runtime, pool, stream) : nullptr;
  const auto attempt = [&] {
    if (device != nullptr) return charged_async(*device, address, bytes, pool, stream, false, call);
    return runtime.is_metered() ? charged_if_managed(runtime, address, bytes, stream, call) : call();
  };
  const bool may_spill = runtime.settings().spill > 0 && device != nullptr && bytes > 0;
  const CUresult result = may_spill ? charged_or_spilled(runtime, *device, address, bytes, pool, stream, call)
                                    : retry_on_oom(runtime, {device}, attempt);
  if (bytes == 0) return result;  // it succeeds, with a null pointer
  return traced(runtime, result, [&](bool succeeded) {
    return async_outcome(runtime, device, succeeded ? *address : 0, bytes);
  });
}

CUresult create_memory_pool(Runtime& runtime, const CUmemoryPool* pool, const CUmemPoolProps* properties,
                            DriverCall call) {
  HBMSHIM_TRY(call());
  if (!runtime.is_metered() || properties->allocType != CU_MEM_ALLOCATION_TYPE_PINNED ||
      properties->location.type != CU_MEM_LOCATION_TYPE_DEVICE)
    return CUDA_SUCCESS;
  if (Device* device = runtime.device(properties->location.id)) device->meter()->elastic.watch(*pool);
  return CUDA_SUCCESS;
}

// What a destroyed pool still holds for its live allocations is found by the gauge, as overhead.
CUresult destroy_memory_pool(Runtime& runtime, CUmemoryPool pool, DriverCall call) {
  if (!runtime.is_metered()) return call();
  for (Device& device : runtime.devices()) {
    runtime::DeviceQuota& meter = *device.meter();
    if (!meter.elastic.watches(pool)) continue;
    return meter.measured([&] {
      quota::Charge charge(&meter.account);
      meter.elastic.forget(pool);
      const CUresult result = call();
      if (result != CUDA_SUCCESS) meter.elastic.watch(pool);
      meter.book_elastic(charge);
      return result;
    });
  }
  return call();
}

CUresult trim_reserves(Runtime& runtime, DriverCall call) {
  HBMSHIM_TRY(call());
  if (!runtime.is_metered()) return CUDA_SUCCESS;
  for (Device& device : runtime.devices()) device.meter()->refresh();
  return CUDA_SUCCESS;
}

}  // namespace hbmshim::api
