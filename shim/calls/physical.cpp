#include "shim/calls/physical.h"

#include "shim/calls/charged.h"
#include "shim/calls/place.h"
#include "shim/calls/room.h"

namespace hbmshim::calls {

using runtime::Holdings;

CUresult create_physical(Runtime& runtime, const CUmemGenericAllocationHandle* handle, std::size_t bytes,
                         const CUmemAllocationProp* properties, Native native) {
  const bool on_device = properties != nullptr && properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE;
  Device* device = on_device ? runtime.device(properties->location.id) : nullptr;
  if (device == nullptr || handle == nullptr) return native();

  return with_room(runtime, {device, bytes}, [&] {
    accounting::Charge charge(device->account(), bytes);
    if (!charge) return CUDA_ERROR_OUT_OF_MEMORY;
    HBMSHIM_TRY(native());
    if (device->account() == nullptr) return CUDA_SUCCESS;
    auto holding =
        std::make_shared<runtime::Holding>(*device->account(), charge, accounting::Book::kFixed, bytes);
    runtime.holdings().add({Holdings::Kind::kHandle, *handle}, {std::move(holding), nullptr});
    return CUDA_SUCCESS;
  });
}

CUresult release_physical(Runtime& runtime, CUmemGenericAllocationHandle handle, Native native) {
  return release_holding(runtime, {Holdings::Kind::kHandle, handle}, native);
}

CUresult map_physical(Runtime& runtime, CUdeviceptr address, CUmemGenericAllocationHandle handle,
                      Native native) {
  auto holding = runtime.is_metered() ? runtime.holdings().find({Holdings::Kind::kHandle, handle}) : nullptr;
  HBMSHIM_TRY(with_room(runtime, {}, native));
  if (holding != nullptr)
    runtime.holdings().add({Holdings::Kind::kMapping, address}, {std::move(holding), nullptr});
  return CUDA_SUCCESS;
}

CUresult unmap_physical(Runtime& runtime, CUdeviceptr address, std::size_t bytes, NativeAt native) {
  const CUdeviceptr stand_in = locate(runtime, address).stand_in;
  if (!runtime.is_metered() || stand_in != address) return native(stand_in);
  return release_holdings(runtime, runtime.holdings().take_mappings(address, bytes),
                          [&] { return native(address); });
}

CUresult retain_physical(Runtime& runtime, const CUmemGenericAllocationHandle* handle, CUdeviceptr address,
                         NativeAt native) {
  HBMSHIM_TRY(native(locate(runtime, address).stand_in));
  if (!runtime.is_metered()) return CUDA_SUCCESS;
  CUdeviceptr mapping = 0;
  driver::insist(driver::cuPointerGetAttribute, &mapping, CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR, address);
  if (auto holding = runtime.holdings().find({Holdings::Kind::kMapping, mapping})) {
    runtime.holdings().add({Holdings::Kind::kHandle, *handle}, {std::move(holding), nullptr});
  }
  return CUDA_SUCCESS;
}

}  // namespace hbmshim::calls
