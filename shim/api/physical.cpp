#include "shim/api/physical.h"

#include "shim/api/address_info.h"
#include "shim/api/charged.h"
#include "shim/api/retry.h"
#include "shim/api/traced.h"

namespace hbmshim::api {

using runtime::ChargedAllocations;

CUresult create_physical(Runtime& runtime, const CUmemGenericAllocationHandle* handle, std::size_t bytes,
                         const CUmemAllocationProp* properties, DriverCall call) {
  const bool on_device = properties != nullptr && properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE;
  Device* device = on_device ? runtime.device(properties->location.id) : nullptr;
  if (properties == nullptr || handle == nullptr || (on_device && device == nullptr)) return call();

  quota::Account* account = device != nullptr ? device->account() : nullptr;
  runtime::ChargedAllocation::Ref holding;
  const auto create = [&] {
    quota::Charge charge(account, bytes);
    if (!charge) return CUDA_ERROR_OUT_OF_MEMORY;
    HBMSHIM_TRY(call());
    if (runtime.keeps_holdings())
      holding = std::make_shared<runtime::ChargedAllocation>(account, charge, quota::Category::kFixed, bytes);
    return CUDA_SUCCESS;
  };
  const CUresult result = device != nullptr ? retry_on_oom(runtime, {device, bytes}, create) : create();
  traced(runtime, result, [&](bool succeeded) {
    // Not by its handle: the memory can outlive that, and the driver reuses it.
    const trace::Key key = succeeded ? ends_with(runtime, *holding) : key_of(0);
    return Outcome{{.route = trace::Route::kVmm,
                    .device = device != nullptr ? device->ordinal() : trace::kHost,
                    .address = succeeded ? *handle : 0,
                    .requested = bytes,
                    .taken = bytes},
                   nullptr,
                   key};
  });
  if (holding != nullptr)
    runtime.holdings().add({ChargedAllocations::Kind::kHandle, *handle}, {std::move(holding), nullptr});
  return result;
}

CUresult release_physical(Runtime& runtime, CUmemGenericAllocationHandle handle, DriverCall call) {
  return release_holding(runtime, {ChargedAllocations::Kind::kHandle, handle}, call);
}

CUresult map_physical(Runtime& runtime, CUdeviceptr address, CUmemGenericAllocationHandle handle,
                      DriverCall call) {
  auto holding = runtime.keeps_holdings()
                     ? runtime.holdings().find({ChargedAllocations::Kind::kHandle, handle})
                     : nullptr;
  HBMSHIM_TRY(retry_on_oom(runtime, {}, call));
  if (holding != nullptr)
    runtime.holdings().add({ChargedAllocations::Kind::kMapping, address}, {std::move(holding), nullptr});
  return CUDA_SUCCESS;
}

CUresult unmap_physical(Runtime& runtime, CUdeviceptr address, std::size_t bytes, DriverCallAt call) {
  const CUdeviceptr query_address = locate(runtime, address).query_address;
  if (!runtime.keeps_holdings() || query_address != address) return call(query_address);
  return release_holdings(runtime, runtime.holdings().take_mappings(address, bytes),
                          [&] { return call(address); });
}

CUresult retain_physical(Runtime& runtime, const CUmemGenericAllocationHandle* handle, CUdeviceptr address,
                         DriverCallAt call) {
  HBMSHIM_TRY(call(locate(runtime, address).query_address));
  if (!runtime.keeps_holdings()) return CUDA_SUCCESS;
  CUdeviceptr mapping = 0;
  driver::insist(driver::cuPointerGetAttribute, &mapping, CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR, address);
  if (auto holding = runtime.holdings().find({ChargedAllocations::Kind::kMapping, mapping})) {
    runtime.holdings().add({ChargedAllocations::Kind::kHandle, *handle}, {std::move(holding), nullptr});
  }
  return CUDA_SUCCESS;
}

}  // namespace hbmshim::api
