// Stream-ordered allocation from each device's default pool.
#include <algorithm>

#include "tests/sim/api.h"
#include "tests/sim/driver.h"

namespace cudasim {
namespace {

constexpr size_t kPoolStep = 32 * kMiB;

CUdevice device_of_pool(CUmemoryPool pool) {
  for (const auto& device : driver().devices) {
    if (static_cast<void*>(&device->pool) == pool) return device_for_card(device->card);
  }
  refuse(CUDA_ERROR_INVALID_VALUE);
}

CUdeviceptr allocate(CUdevice device, size_t bytes, const Stream& stream) {
  if (!stream.capture) check_unsafe_call();
  if (bytes == 0) return 0;
  require(bytes <= kDeviceAddressBytes, CUDA_ERROR_OUT_OF_MEMORY);
  AsyncPool& pool = device_of(device).pool;
  pool.reserved.resize(std::max(pool.reserved.bytes(), round_up(pool.used + bytes, kPoolStep)));
  const auto extent =
      std::make_shared<Extent>(Physical::create({round_up(bytes, kPage), device_of(device).card}, 0));
  pool.used += bytes;
  Region& region = add_region({Region::kPooled, extent->address, bytes, extent, device, nullptr});
  region.graph_owned = stream.capture != nullptr;
  return region.address;
}

}  // namespace

void AsyncPool::trim(size_t keep) {
  reserved.resize(std::max(round_up(used, kPoolStep), round_up(std::min(keep, reserved.bytes()), kPoolStep)));
}

void api::mem_alloc_async(CUdeviceptr* address, size_t bytes, CUstream handle) {
  const auto stream = stream_of(handle);
  require(address != nullptr);
  *address = allocate(stream->context->device, bytes, *stream);
}

void api::mem_alloc_from_pool(CUdeviceptr* address, size_t bytes, CUmemoryPool pool, CUstream handle) {
  const auto stream = stream_of(handle);
  require(address != nullptr);
  *address = allocate(device_of_pool(pool), bytes, *stream);
}

void api::mem_free_async(CUdeviceptr address, CUstream handle) {
  const auto stream = stream_of(handle);
  if (!stream->capture) check_unsafe_call();
  if (address == 0) return;
  Region* region = region_starting_at(address);
  // The driver accepts a second free of a block whose first is pending, and then hangs.
  require(region != nullptr && !region->freeing);
  require(region->kind == Region::kNative || region->kind == Region::kPooled);
  // A graph's block stays, as each launch uses it again.
  if (stream->capture) return require(region->graph_owned);
  submit(*stream, [address, buffer_id = region->buffer_id](Context&) {
    remove_region(address, buffer_id);
    return true;
  });
  region->freeing = true;
  if (region->kind == Region::kPooled) device_of(region->device).pool.used -= region->size;
}

void api::device_get_pool(CUmemoryPool* pool, CUdevice device) {
  required(pool) = reinterpret_cast<CUmemoryPool>(&device_of(device).pool);
}

void api::pool_trim(CUmemoryPool pool, size_t keep) { device_of(device_of_pool(pool)).pool.trim(keep); }

void api::pool_set_attribute(CUmemoryPool pool, CUmemPool_attribute attribute, void* value) {
  require(attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, CUDA_ERROR_NOT_SUPPORTED);
  device_of(device_of_pool(pool)).pool.release_threshold = required(static_cast<cuuint64_t*>(value));
}

void api::pool_get_attribute(CUmemoryPool handle, CUmemPool_attribute attribute, void* value) {
  const AsyncPool& pool = device_of(device_of_pool(handle)).pool;
  cuuint64_t& result = required(static_cast<cuuint64_t*>(value));
  switch (attribute) {
    case CU_MEMPOOL_ATTR_RELEASE_THRESHOLD:
      result = pool.release_threshold;
      break;
    case CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT:
      result = pool.reserved.bytes();
      break;
    case CU_MEMPOOL_ATTR_USED_MEM_CURRENT:
      result = pool.used;
      break;
    default:
      refuse(CUDA_ERROR_NOT_SUPPORTED);
  }
}

}  // namespace cudasim
