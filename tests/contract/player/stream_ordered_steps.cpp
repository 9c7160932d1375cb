// The steps with stream-ordered blocks and their pools. They print nothing that depends on where the driver
// puts a block, which rules out reserved memory.
#include <algorithm>

#include "tests/contract/common/answers.h"
#include "tests/contract/player/player.h"

namespace hbmshim::test {
namespace {

constexpr size_t kMostOrderedBlocks = 60;
constexpr size_t kEndBytes = 600;
// After a cuMemFree the driver's figure for used memory stays too high, so only this pool's blocks are freed
// in that way, and its figures are never printed.
constexpr size_t kUncountedPool = 2;
// The streams before this one are the player's own, and the last of those is blocking.
constexpr size_t kFirstDefaultStream = 3;

}  // namespace

void Player::open_stream_ordered() {
  need(cuEventCreate(&handover_, CU_EVENT_DISABLE_TIMING), "cuEventCreate");
  for (size_t index = 0; index < kFirstDefaultStream; ++index) open_ordered_stream(index);
  for (size_t index = 0; index < pools_.size(); ++index) open_pool(index);
}

void Player::open_ordered_stream(size_t index) {
  const unsigned flags = index + 1 == kFirstDefaultStream ? CU_STREAM_DEFAULT : CU_STREAM_NON_BLOCKING;
  need(cuStreamCreate(&ordered_streams_[index], flags), "cuStreamCreate");
}

void Player::open_pool(size_t index) {
  const CUmemPoolProps properties{.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                                  .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
  auto& [handle, anchor] = pools_[index];
  need(index == 0 ? cuDeviceGetDefaultMemPool(&handle, 0) : cuMemPoolCreate(&handle, &properties), "a pool");
  // Or the driver would spend the play mapping and unmapping.
  cuuint64_t keep = UINT64_MAX;
  need(cuMemPoolSetAttribute(handle, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &keep), "cuMemPoolSetAttribute");
  need(cuMemAllocFromPoolAsync(&anchor, 1, handle, streams_[0]), "cuMemAllocFromPoolAsync");
  // The driver may have put the pool at a freed address.
  stale_.clear();
}

size_t Player::any_ordered_index() {
  while (ordered_.empty()) allocate_ordered();
  const size_t index = one_in(2) ? ordered_.size() - 1 : below(ordered_.size());
  note("block", ordered_[index].number);
  return index;
}

void Player::paint_ends(const OrderedBlock& block) {
  const size_t bytes = std::min(block.bytes, kEndBytes);
  const auto value = static_cast<uint8_t>(below(256));
  for (const CUdeviceptr end : {block.address, block.address + block.bytes - bytes})
    need(cuMemsetD8Async(end, value, bytes, ordered_streams_[block.stream]), "cuMemsetD8Async");
}

void Player::allocate_ordered() {
  while (ordered_.size() >= kMostOrderedBlocks) free_ordered();
  const size_t pool = below(pools_.size());
  const size_t stream = below(ordered_streams_.size());
  const bool impossible = pool == kUncountedPool && one_in(20);
  const size_t bytes = impossible ? SIZE_MAX : one_in(40) ? 0 : log_uniform(0, one_in(20) ? 26 : 22);
  note("pool", pool);
  note("stream", stream);
  note("bytes", bytes);
  CUdeviceptr address = 0;
  CUdeviceptr* result = bytes != 0 && !impossible && one_in(100) ? nullptr : &address;
  CUmemoryPool handle = pools_[pool].handle;
  report("alloc", pool == 0 ? cuMemAllocAsync(result, bytes, ordered_streams_[stream])
                            : cuMemAllocFromPoolAsync(result, bytes, handle, ordered_streams_[stream]));
  if (address == 0) return;
  note_new_block(address, bytes);
  paint_ends(ordered_.emplace_back(OrderedBlock{blocks_made_, address, bytes, stream, handle, pool}));
}

void Player::free_ordered() {
  const size_t index = any_ordered_index();
  const OrderedBlock block = ordered_[index];
  CUstream stream = ordered_streams_[block.stream];
  if (block.bytes > 512 && one_in(15)) {
    report("free_wrong",
           one_in(2) ? cuMemFreeAsync(block.address + 512, stream) : cuMemFree(block.address + 512));
    return;
  }
  // This work is still pending when the next block is written.
  if (one_in(2)) paint_ends(block);
  if (block.pool_index == kUncountedPool && one_in(4)) {
    need(cuStreamSynchronize(stream), "cuStreamSynchronize");
    report("free", cuMemFree(block.address));
  } else {
    if (one_in(4)) {
      need(cuEventRecord(handover_, stream), "cuEventRecord");
      stream = ordered_streams_[below(ordered_streams_.size())];
      need(cuStreamWaitEvent(stream, handover_, 0), "cuStreamWaitEvent");
    }
    report("free_async", cuMemFreeAsync(block.address, stream));
  }
  ordered_.erase(ordered_.begin() + static_cast<ptrdiff_t>(index));
  if (one_in(10)) report("query", ask(CU_POINTER_ATTRIBUTE_RANGE_SIZE, block.address).result);
}

void Player::read_ordered() {
  const OrderedBlock& block = ordered_[any_ordered_index()];
  std::vector<uint8_t> bytes(std::min(block.bytes, kEndBytes));
  const CUdeviceptr from = one_in(30) ? 0 : block.address + below(2) * (block.bytes - bytes.size());
  report("read", cuMemcpyDtoHAsync(bytes.data(), from, bytes.size(), ordered_streams_[block.stream]));
  need(cuStreamSynchronize(ordered_streams_[block.stream]), "cuStreamSynchronize");
  note("checksum", checksum(bytes));
}

void Player::query_ordered() {
  const OrderedBlock& block = ordered_[any_ordered_index()];
  const CUdeviceptr address = block.address + below(2) * below(block.bytes);
  const auto attribute = static_cast<int>(1 + below(kLastAttribute));
  note("attribute", attribute);
  // The driver keeps these for the mapping, which blocks share as they happen to lie.
  if (attribute == CU_POINTER_ATTRIBUTE_P2P_TOKENS || attribute == CU_POINTER_ATTRIBUTE_SYNC_MEMOPS ||
      (attribute >= CU_POINTER_ATTRIBUTE_MAPPING_SIZE && attribute <= CU_POINTER_ATTRIBUTE_MEMORY_BLOCK_ID)) {
    CUdeviceptr base = 0;
    size_t bytes = 0;
    report("range", cuMemGetAddressRange(&base, &bytes, address));
    note(base == block.address ? "base" : "elsewhere");
    return note("bytes", bytes);
  }
  const Answer answer = ask(attribute, address);
  report("single", answer.result);
  if (attribute == CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE)
    return note(answer.value == reinterpret_cast<uint64_t>(block.pool) ? "own" : "foreign");
  note(without_addresses(attribute, answer.value, address, block.address, context_));
}

void Player::use_pool() {
  const size_t index = below(kUncountedPool);
  CUmemoryPool pool = pools_[index].handle;
  note("pool", index);
  if (one_in(8)) {
    cuuint64_t value = one_in(4) ? 1 : 0;
    report("reset_peak", cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_USED_MEM_HIGH, &value));
  }
  if (one_in(20)) report("trim", cuMemPoolTrimTo(pool, log_uniform(0, 28)));
  for (const auto attribute : {CU_MEMPOOL_ATTR_USED_MEM_CURRENT, CU_MEMPOOL_ATTR_USED_MEM_HIGH}) {
    cuuint64_t value = 0;
    report("get", cuMemPoolGetAttribute(pool, attribute, &value));
    note("bytes", value);
  }
}

// Blocks, and the work on them, live on.
void Player::replace_stream_or_pool() {
  if (one_in(4)) {
    const size_t index = below(pools_.size());
    note("pool", index);
    // Its anchor stays for good: driver 580 crashes some calls after the last block of a destroyed pool has
    // gone.
    if (report("destroy", cuMemPoolDestroy(pools_[index].handle))) open_pool(index);
    return;
  }
  const size_t index = below(kFirstDefaultStream);
  note("stream", index);
  need(cuEventRecord(handover_, ordered_streams_[index]), "cuEventRecord");
  need(cuStreamDestroy(ordered_streams_[index]), "cuStreamDestroy");
  open_ordered_stream(index);
  need(cuStreamWaitEvent(ordered_streams_[index], handover_, 0), "cuStreamWaitEvent");
}

}  // namespace hbmshim::test
