#include "shim/api/memory_pools.h"

#include <cstring>

#include "shim/api/retry.h"
#include "shim/api/stream_caches.h"

namespace hbmshim::api {
namespace {

struct Known {
  DeviceMemory* device = nullptr;
  streams::MemPool* record = nullptr;  // null: all of the pool's blocks are the driver's
};

Known find_pool(Runtime& runtime, CUmemoryPool pool) {
  for (const auto& device : runtime.devices()) {
    if (streams::MemPool* record = device->streams().mem_pools().find(pool)) return {device.get(), record};
  }
  return {};
}

}  // namespace

CUresult create_memory_pool(Runtime& runtime, const CUmemoryPool* pool, const CUmemPoolProps* properties,
                            DriverCall call) {
  HBMSHIM_TRY(call());
  DeviceMemory* device = runtime.device(driver::device_at(properties->location));
  if (device == nullptr || properties->allocType != CU_MEM_ALLOCATION_TYPE_PINNED) return CUDA_SUCCESS;
  device->quota().watch(*pool);
  if (runtime.settings().async == config::AsyncMode::kPool)
    device->streams().mem_pools().created(*pool, *properties);
  return CUDA_SUCCESS;
}

CUresult destroy_memory_pool(Runtime& runtime, CUmemoryPool pool, DriverCall call) {
  const auto destroy = [&] {
    for (const auto& device : runtime.devices()) {
      if (device->quota().watches(pool)) return device->quota().destroy_pool(pool, call).code;
    }
    return call();
  };
  const auto [device, record] = find_pool(runtime, pool);
  if (record == nullptr) return set_current_pool(runtime, destroy);
  HBMSHIM_TRY(device->streams().mem_pools().destroy(*record, destroy));
  note_released(*device, device->streams().trim(*record, 0));
  return CUDA_SUCCESS;
}

CUresult set_current_pool(Runtime& runtime, DriverCall call) {
  HBMSHIM_TRY(call());
  for (const auto& device : runtime.devices()) device->streams().mem_pools().current_set();
  return CUDA_SUCCESS;
}

CUresult get_pool_attribute(Runtime& runtime, CUmemoryPool pool, CUmemPool_attribute attribute, void* value,
                            DriverCall call) {
  HBMSHIM_TRY(call());
  const bool is_used =
      attribute == CU_MEMPOOL_ATTR_USED_MEM_CURRENT || attribute == CU_MEMPOOL_ATTR_USED_MEM_HIGH;
  const bool is_peak =
      attribute == CU_MEMPOOL_ATTR_USED_MEM_HIGH || attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH;
  if (!is_used && !is_peak && attribute != CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT) return CUDA_SUCCESS;
  streams::MemPool* record = find_pool(runtime, pool).record;
  if (record == nullptr) return CUDA_SUCCESS;

  const streams::MemPool::Figures ours = record->figures();
  cuuint64_t sum = 0;
  std::memcpy(&sum, value, sizeof sum);
  if (is_peak) {
    sum = std::max<cuuint64_t>(sum, is_used ? ours.used_high : ours.reserved_high);
  } else {
    sum += std::max<std::int64_t>(is_used ? ours.used : ours.reserved, 0);
  }
  std::memcpy(value, &sum, sizeof sum);
  return CUDA_SUCCESS;
}

CUresult set_pool_attribute(Runtime& runtime, CUmemoryPool pool, CUmemPool_attribute attribute,
                            DriverCall call) {
  HBMSHIM_TRY(call());
  if (const auto [device, record] = find_pool(runtime, pool); record != nullptr)
    device->streams().mem_pools().attribute_set(*record, attribute);
  return CUDA_SUCCESS;
}

CUresult set_pool_access(Runtime& runtime, CUmemoryPool pool, DriverCall call) {
  HBMSHIM_TRY(call());
  const Known known = find_pool(runtime, pool);
  if (known.record == nullptr) return CUDA_SUCCESS;
  return known.device->streams().mem_pools().access_set(*known.record, [&](CUdevice peer) {
    return retry_on_oom(runtime, {}, [&] { return known.device->allow_peer(peer); }).code;
  });
}

CUresult trim_memory_pool(Runtime& runtime, CUmemoryPool pool, std::size_t keep, DriverCall call) {
  HBMSHIM_TRY(trim_driver_pools(runtime, call));
  if (const auto [device, record] = find_pool(runtime, pool); record != nullptr)
    note_released(*device, device->streams().trim(*record, keep));
  return CUDA_SUCCESS;
}

CUresult trim_driver_pools(Runtime& runtime, DriverCall call) {
  HBMSHIM_TRY(call());
  for (const auto& device : runtime.devices()) device->quota().refresh();
  return CUDA_SUCCESS;
}

}  // namespace hbmshim::api
