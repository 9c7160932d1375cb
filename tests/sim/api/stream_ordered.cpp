// Stream-ordered allocations and frees.
#include <algorithm>
#include <utility>

#include "tests/sim/api.h"
#include "tests/sim/driver.h"

namespace cudasim {
namespace {

CUdeviceptr allocate(const std::shared_ptr<AsyncPool>& pool, size_t bytes, const Stream& stream) {
  if (!stream.capture) check_unsafe_call();
  if (bytes == 0) return 0;
  require(bytes <= kDeviceAddressBytes, CUDA_ERROR_OUT_OF_MEMORY);
  if (stream.capture) return allocate_in_graph(*stream.capture->graph, pool->device, bytes).address;
  const size_t from_holes = bytes < kPage ? std::min(bytes, pool->holes) : 0;
  pool->make_room_on(stream, bytes - from_holes);
  const CUdeviceptr address = add_pooled_region(pool, bytes).address;
  pool->used += bytes;
  pool->used_peak = std::max(pool->used_peak, pool->used);
  pool->holes -= from_holes;
  if (bytes < kPage) ++pool->small_blocks;
  return address;
}

}  // namespace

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
  required(address) = 0;
  *address = allocate(device_of(stream->context->device).current_pool, bytes, *stream);
}

void api::mem_alloc_from_pool(CUdeviceptr* address, size_t bytes, CUmemoryPool pool, CUstream handle) {
  const auto stream = stream_of(handle);
  required(address) = 0;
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
  const auto run = [address, id = region->buffer_id](Context&) {
    remove_region(address, id);
    return true;
  };
  submit(*stream, {run});
  region->freeing = true;
  if (!region->pool) return;
  return_to_pool(*region);
  region->pool->frees.push_back({{stream, stream->finished + stream->queue.size()}, new_id(), region->size});
}

}  // namespace cudasim
