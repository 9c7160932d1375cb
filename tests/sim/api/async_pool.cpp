// Stream-ordered allocation, and its pools.
#include <algorithm>
#include <utility>

#include "tests/sim/api.h"
#include "tests/sim/driver.h"

namespace cudasim {
namespace {

constexpr size_t kPoolStep = 32 * kMiB;

std::shared_ptr<AsyncPool> pool_of(CUmemoryPool handle) {
  return find(driver().pools, handle, CUDA_ERROR_INVALID_VALUE);
}

CUdeviceptr allocate(const std::shared_ptr<AsyncPool>& pool, size_t bytes, const Stream& stream) {
  if (!stream.capture) check_unsafe_call();
  if (bytes == 0) return 0;
  require(bytes <= kDeviceAddressBytes, CUDA_ERROR_OUT_OF_MEMORY);
  if (stream.capture) return allocate_in_graph(*stream.capture->graph, pool->device, bytes).address;
  const size_t from_holes = bytes < kPage ? std::min(bytes, pool->holes) : 0;
  pool->make_room(bytes - from_holes);
  const CUdeviceptr address = add_pooled_region(pool, bytes).address;
  pool->used += bytes;
  pool->holes -= from_holes;
  if (bytes < kPage) ++pool->small_blocks;
  return address;
}

}  // namespace

void AsyncPool::make_room(size_t bytes) {
  reserved.resize(std::max(reserved.bytes(), round_up(used + holes + lost + bytes, kPoolStep)));
}

void AsyncPool::make_room_or_lose(size_t bytes) {
  const size_t before = reserved.bytes();
  try {
    while (reserved.bytes() < used + holes + lost + bytes) reserved.resize(reserved.bytes() + kPoolStep);
  } catch (const Refusal&) {
    lost += reserved.bytes() - before;
    throw;
  }
}

void AsyncPool::trim(size_t keep) {
  reserved.resize(
      round_up(std::min(std::max(used + holes + lost + freeing, keep), reserved.bytes()), kPoolStep));
}

Region& add_pooled_region(const std::shared_ptr<AsyncPool>& pool, size_t bytes) {
  const auto extent =
      std::make_shared<Extent>(Physical::create({round_up(bytes, kPage), device_of(pool->device).card}, 0));
  Region& region = add_region({Region::kPooled, extent->address, bytes, extent, pool->device, nullptr});
  region.pool = pool;
  return region;
}

void return_to_pool(Region& region) {
  require(!region.graph_owned || std::exchange(region.launched, false));
  AsyncPool& pool = *region.pool;
  pool.used -= region.size;
  if (region.graph_owned || region.size >= kPage) return;
  pool.holes = --pool.small_blocks > 0 ? pool.holes + region.size : 0;
}

void api::mem_alloc_async(CUdeviceptr* address, size_t bytes, CUstream handle) {
  const auto stream = stream_of(handle);
  require(address != nullptr);
  *address = allocate(device_of(stream->context->device).current_pool, bytes, *stream);
}

void api::mem_alloc_from_pool(CUdeviceptr* address, size_t bytes, CUmemoryPool pool, CUstream handle) {
  const auto stream = stream_of(handle);
  require(address != nullptr);
  *address = allocate(pool_of(pool), bytes, *stream);
}

void api::mem_free_async(CUdeviceptr address, CUstream handle) {
  const auto stream = stream_of(handle);
  if (!stream->capture) check_unsafe_call();
  if (address == 0) return;
  Region* region = region_starting_at(address);
  // The driver accepts a second free of a block whose first is pending, and then hangs.
  require(region != nullptr && !region->freeing);
  require(region->kind == Region::kNative || region->kind == Region::kPooled);
  if (stream->capture) {
    free_in_graph(*stream->capture->graph, address);
    return;
  }
  // A graph's block stays, as each launch uses it again.
  if (region->graph_owned) return return_to_pool(*region);
  const auto run = [address, id = region->buffer_id, pool = region->pool, size = region->size](Context&) {
    if (pool) pool->freeing -= size;
    remove_region(address, id);
    return true;
  };
  submit(*stream, {run});
  region->freeing = true;
  if (!region->pool) return;
  return_to_pool(*region);
  region->pool->freeing += region->size;
}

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

void api::pool_create(CUmemoryPool* pool, const CUmemPoolProps* properties) {
  require(pool != nullptr && required(properties).allocType == CU_MEM_ALLOCATION_TYPE_PINNED);
  require(hbmshim::driver::device_at(properties->location) >= 0, CUDA_ERROR_NOT_SUPPORTED);
  const CUdevice device = device_around(properties->location);
  *pool = add<CUmemoryPool>(driver().pools, std::make_shared<AsyncPool>(device, device_of(device).card));
}

void api::pool_destroy(CUmemoryPool handle) {
  const auto pool = pool_of(handle);
  Device& device = device_of(pool->device);
  require(pool != device.default_pool);
  if (device.current_pool == pool) device.current_pool = device.default_pool;
  pool->trim(0);
  driver().pools.erase(handle);
}

void api::pool_trim(CUmemoryPool pool, size_t keep) { pool_of(pool)->trim(keep); }

void api::pool_set_attribute(CUmemoryPool pool, CUmemPool_attribute attribute, void* value) {
  require(attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, CUDA_ERROR_NOT_SUPPORTED);
  pool_of(pool)->release_threshold = required(static_cast<cuuint64_t*>(value));
}

void api::pool_get_attribute(CUmemoryPool handle, CUmemPool_attribute attribute, void* value) {
  const AsyncPool& pool = *pool_of(handle);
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
