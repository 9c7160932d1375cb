#include "tests/sim/async_pool.h"

#include <algorithm>

#include "tests/sim/driver.h"

namespace cudasim {

AsyncPool::AsyncPool(CUdevice owner, int card) : device(owner), reserved(card) {
  access.at(owner) = CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
}

void AsyncPool::make_room(size_t bytes) {
  const size_t needed = round_up(used + holes + lost + bytes, kStep);
  require(max_size == 0 || needed <= round_up(std::min(max_size, kDeviceAddressBytes), kStep),
          CUDA_ERROR_OUT_OF_MEMORY);
  reserved.resize(std::max(reserved.bytes(), needed));
  reserved_peak = std::max(reserved_peak, reserved.bytes());
}

void AsyncPool::make_room_on(const Stream& stream, size_t bytes) {
  const auto can_reuse = [&](const Free& free) {
    return free.done.stream.get() == &stream ||
           policy(CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES) != 0 ||
           (policy(CU_MEMPOOL_ATTR_REUSE_ALLOW_OPPORTUNISTIC) != 0 && passed(free.done));
  };
  size_t withheld = 0;
  for (const Free& free : frees) withheld += can_reuse(free) ? 0 : free.bytes;
  make_room(bytes + withheld);
  for (Free& free : frees) {
    const size_t taken = can_reuse(free) ? std::min(bytes, free.bytes) : 0;
    free.bytes -= taken;
    bytes -= taken;
  }
  std::erase_if(frees, [](const Free& free) { return free.bytes == 0; });
}

void AsyncPool::make_room_or_lose(size_t bytes) {
  const size_t before = reserved.bytes();
  try {
    while (reserved.bytes() < used + holes + lost + bytes) reserved.resize(reserved.bytes() + kStep);
  } catch (const Refusal&) {
    lost += reserved.bytes() - before;
    throw;
  }
}

void AsyncPool::trim(size_t keep) {
  size_t needed = used + holes + lost;
  for (const Free& free : frees) needed += free.bytes;
  reserved.resize(round_up(std::min(std::max(needed, keep), reserved.bytes()), kStep));
}

std::shared_ptr<AsyncPool> pool_of(CUmemoryPool handle) {
  return find(driver().pools, handle, CUDA_ERROR_INVALID_VALUE);
}

void settle_frees(const std::function<bool(const AsyncPool::Free&)>& covered) {
  for (const auto& [handle, pool] : driver().pools) {
    if (std::erase_if(pool->frees, covered) != 0) pool->trim_to_threshold();
  }
}

}  // namespace cudasim
