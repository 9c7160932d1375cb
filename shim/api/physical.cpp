#include "shim/api/physical.h"

#include "shim/api/address_info.h"
#include "shim/api/retry.h"
#include "shim/api/traced.h"

namespace hbmshim::api {

namespace {

quota::ChargedHandles::Name physical_name(CUmemGenericAllocationHandle handle) {
  return {quota::ChargedHandles::Kind::kPhysical, handle};
}

}  // namespace

CUresult create_physical(Runtime& runtime, const CUmemGenericAllocationHandle* handle, std::size_t bytes,
                         const CUmemAllocationProp* properties, DriverCall call) {
  if (properties == nullptr || handle == nullptr) return call();
  const CUdevice ordinal = driver::device_at(properties->location);
  DeviceMemory* device = runtime.device(ordinal);
  if (ordinal >= 0 && device == nullptr) return call();

  quota::ChargedAllocation::Ref charged;
  const auto create = [&]() -> Status {
    quota::Charge charge = device != nullptr ? device->quota().claim(bytes) : quota::Charge(nullptr);
    HBMSHIM_TRY(charge.status());
    HBMSHIM_TRY(call());
    if (runtime.has_group_or_trace())
      charged = std::make_shared<quota::ChargedAllocation>(charge, quota::Category::kFixed, bytes);
    return CUDA_SUCCESS;
  };
  const Status result = device != nullptr ? retry_on_oom(runtime, {device, bytes}, create) : create();
  traced(runtime, result, [&](bool succeeded) {
    // Not by its handle: the memory can outlive that, and the driver reuses it.
    const trace::Key key = succeeded ? ends_with(runtime, *charged) : key_of(0);
    return Outcome{{.route = trace::Route::kVmm,
                    .device = device != nullptr ? device->ordinal() : trace::kHost,
                    .address = succeeded ? *handle : 0,
                    .requested = bytes,
                    .taken = bytes},
                   nullptr,
                   key};
  });
  if (charged != nullptr) runtime.handles().add(physical_name(*handle), std::move(charged), nullptr);
  return result.code;
}

CUresult release_physical(Runtime& runtime, CUmemGenericAllocationHandle handle, DriverCall call) {
  return runtime.handles().release(physical_name(handle), call);
}

CUresult map_physical(Runtime& runtime, CUdeviceptr address, std::size_t bytes,
                      CUmemGenericAllocationHandle handle, DriverCall call) {
  auto charged = runtime.handles().find(physical_name(handle));
  HBMSHIM_TRY(retry_on_oom(runtime, {}, call).code);
  if (charged != nullptr) {
    runtime.addresses().add(std::make_shared<memory::Region>(memory::Region::kMapping, nullptr, address,
                                                             bytes, std::move(charged)));
  }
  return CUDA_SUCCESS;
}

CUresult unmap_physical(Runtime& runtime, CUdeviceptr address, std::size_t bytes, DriverCallAt call) {
  const CUdeviceptr query_address = locate(runtime, address).query_address;
  if (query_address != address) return call(query_address);
  return runtime.addresses().release(address, bytes, memory::Region::kMapping, [&] { return call(address); });
}

CUresult retain_physical(Runtime& runtime, const CUmemGenericAllocationHandle* handle, CUdeviceptr address,
                         DriverCallAt call) {
  HBMSHIM_TRY(call(locate(runtime, address).query_address));
  const auto region = runtime.addresses().around(address, memory::Region::kMapping | memory::Region::kWindow);
  if (auto charged = region != nullptr ? region->charge() : nullptr)
    runtime.handles().add(physical_name(*handle), std::move(charged), nullptr);
  return CUDA_SUCCESS;
}

}  // namespace hbmshim::api
