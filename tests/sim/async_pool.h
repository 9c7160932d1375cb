// A stream-ordered pool, or a device's graph memory. It only keeps the accounts: each block has memory of its
// own.
#pragma once

#include <cuda.h>

#include <array>
#include <functional>
#include <memory>
#include <vector>

#include "tests/sim/cards.h"
#include "tests/sim/settings.h"
#include "tests/sim/work.h"

namespace cudasim {

struct AsyncPool {
  static constexpr size_t kStep = 32 * kMiB;

  // Its bytes can be used again at once, but not trimmed before the program has waited for it.
  struct Free {
    Marker done;
    uint64_t id;
    size_t bytes;
  };

  AsyncPool(CUdevice owner, int card);

  // Refuses if the card or the pool's maximum size lacks room.
  void make_room(size_t bytes);
  // The same, given that the reuse policies may keep the frees of other streams from this one.
  void make_room_on(const Stream& stream, size_t bytes);
  // For graphs. If it refuses, it keeps what the card had, and neither uses nor trims that again.
  void make_room_or_lose(size_t bytes);
  // A trim rounds up what it keeps, and the threshold is rounded down.
  void trim(size_t keep);
  void trim_to_threshold() { trim(release_threshold / kStep * kStep); }

  int& policy(CUmemPool_attribute attribute) { return policies.at(attribute - 1); }

  CUdevice device;
  Charge reserved;
  size_t used = 0;
  size_t reserved_peak = 0;
  size_t used_peak = 0;
  std::vector<Free> frees;
  size_t small_blocks = 0;  // those below a page, which share pages
  size_t holes = 0;         // between them; spare, but only for others of their kind
  size_t lost = 0;          // what make_room_or_lose has kept

  size_t release_threshold = 0;
  size_t max_size = 0;  // 0 for none
  CUmemAllocationHandleType handle_types = CU_MEM_HANDLE_TYPE_NONE;
  std::array<int, 3> policies{1, 1, 1};
  std::array<CUmemAccess_flags, kMaxCards> access{};  // by device
};

// Refuses a handle that names no pool.
std::shared_ptr<AsyncPool> pool_of(CUmemoryPool handle);

// Forgets the frees that a wait has covered. Only the pools that had one shrink to their thresholds.
void settle_frees(const std::function<bool(const AsyncPool::Free&)>& covered);

}  // namespace cudasim
