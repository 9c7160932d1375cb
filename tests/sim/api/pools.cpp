// The pools of stream-ordered allocation, and their attributes.
#include <span>

#include "tests/sim/api.h"
#include "tests/sim/driver.h"

namespace cudasim {
namespace {

bool is_policy(CUmemPool_attribute attribute) {
  return attribute >= CU_MEMPOOL_ATTR_REUSE_FOLLOW_EVENT_DEPENDENCIES &&
         attribute <= CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES;
}

size_t figure_of(const AsyncPool& pool, CUmemPool_attribute attribute) {
  switch (attribute) {
    case CU_MEMPOOL_ATTR_RELEASE_THRESHOLD:
      return pool.release_threshold;
    case CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT:
      return pool.reserved.bytes();
    case CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH:
      return pool.reserved_peak;
    case CU_MEMPOOL_ATTR_USED_MEM_CURRENT:
      return pool.used;
    case CU_MEMPOOL_ATTR_USED_MEM_HIGH:
      return pool.used_peak;
    default:
      refuse(CUDA_ERROR_INVALID_VALUE);
  }
}

// There are no pools of host or managed memory.
CUdevice device_with_pools(const CUmemLocation* location, CUmemAllocationType type) {
  require(required(location).type == CU_MEM_LOCATION_TYPE_DEVICE && type == CU_MEM_ALLOCATION_TYPE_PINNED,
          CUDA_ERROR_NOT_SUPPORTED);
  return location->id;
}

}  // namespace

void api::device_get_default_pool(CUmemoryPool* pool, CUdevice device) {
  required(pool) = reinterpret_cast<CUmemoryPool>(device_of(device).default_pool.get());
}

void api::device_get_pool(CUmemoryPool* pool, CUdevice device) {
  required(pool) = reinterpret_cast<CUmemoryPool>(device_of(device).current_pool.get());
}

void api::device_set_pool(CUdevice device, CUmemoryPool pool) {
  require(pool_of(pool)->device == device);
  device_of(device).current_pool = pool_of(pool);
}

void api::mem_get_default_pool(CUmemoryPool* pool, CUmemLocation* location, CUmemAllocationType type) {
  device_get_default_pool(pool, device_with_pools(location, type));
}

void api::mem_get_pool(CUmemoryPool* pool, CUmemLocation* location, CUmemAllocationType type) {
  device_get_pool(pool, device_with_pools(location, type));
}

void api::mem_set_pool(CUmemLocation* location, CUmemAllocationType type, CUmemoryPool pool) {
  device_set_pool(device_with_pools(location, type), pool);
}

void api::pool_create(CUmemoryPool* handle, const CUmemPoolProps* properties) {
  require(handle != nullptr && required(properties).allocType == CU_MEM_ALLOCATION_TYPE_PINNED);
  require(hbmshim::driver::device_at(properties->location) >= 0, CUDA_ERROR_NOT_SUPPORTED);
  require((properties->handleTypes & ~CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR) == 0,
          CUDA_ERROR_NOT_SUPPORTED);
  const CUdevice device = device_around(properties->location);
  const auto pool = std::make_shared<AsyncPool>(device, device_of(device).card);
  pool->handle_types = properties->handleTypes;
  pool->max_size = properties->maxSize;
  *handle = add<CUmemoryPool>(driver().pools, pool);
}

void api::pool_destroy(CUmemoryPool handle) {
  const auto pool = pool_of(handle);
  Device& device = device_of(pool->device);
  require(pool != device.default_pool);
  if (device.current_pool == pool) device.current_pool = device.default_pool;
  pool->trim(0);
  driver().pools.erase(handle);
}

void api::pool_trim(CUmemoryPool pool, size_t keep) {
  check_unsafe_call();
  pool_of(pool)->trim(keep);
}

void api::pool_set_attribute(CUmemoryPool handle, CUmemPool_attribute attribute, void* value) {
  AsyncPool& pool = *pool_of(handle);
  if (is_policy(attribute)) {
    pool.policy(attribute) = required(static_cast<int*>(value)) != 0 ? 1 : 0;
  } else if (attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD) {
    pool.release_threshold = required(static_cast<cuuint64_t*>(value));
  } else {
    require(attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH || attribute == CU_MEMPOOL_ATTR_USED_MEM_HIGH);
    require(required(static_cast<cuuint64_t*>(value)) == 0);
    if (attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH) pool.reserved_peak = pool.reserved.bytes();
    if (attribute == CU_MEMPOOL_ATTR_USED_MEM_HIGH) pool.used_peak = pool.used;
  }
}

void api::pool_get_attribute(CUmemoryPool handle, CUmemPool_attribute attribute, void* value) {
  check_unsafe_call();
  AsyncPool& pool = *pool_of(handle);
  if (is_policy(attribute)) {
    required(static_cast<int*>(value)) = pool.policy(attribute);
  } else {
    required(static_cast<cuuint64_t*>(value)) = figure_of(pool, attribute);
  }
}

// The pool's own device cannot lose its access.
void api::pool_set_access(CUmemoryPool handle, const CUmemAccessDesc* descriptions, size_t count) {
  AsyncPool& pool = *pool_of(handle);
  require(descriptions != nullptr || count == 0);
  const std::span grants(descriptions, count);
  for (const auto& [location, flags] : grants) {
    require(location.type == CU_MEM_LOCATION_TYPE_DEVICE);
    device_of(location.id);
    require(location.id == pool.device
                ? flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE
                : flags == CU_MEM_ACCESS_FLAGS_PROT_NONE || can_access_peer(location.id, pool.device),
            CUDA_ERROR_INVALID_DEVICE);
  }
  for (const auto& [location, flags] : grants) pool.access[location.id] = flags;
}

void api::pool_get_access(CUmemAccess_flags* flags, CUmemoryPool pool, CUmemLocation* location) {
  require(required(location).type == CU_MEM_LOCATION_TYPE_DEVICE);
  device_of(location->id);
  required(flags) = pool_of(pool)->access[location->id];
}

// Nothing here can import the data.
void api::pool_export_pointer(CUmemPoolPtrExportData* data, CUdeviceptr address) {
  const auto& pool = required(queried_region(address)).pool;
  require(pool && pool->handle_types != CU_MEM_HANDLE_TYPE_NONE);
  required(data) = {};
}

}  // namespace cudasim
