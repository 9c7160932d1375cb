#include "shim/quota/driver_pools.h"

#include <algorithm>
#include <chrono>

#include "shim/base/units.h"
#include "shim/driver/scopes.h"

namespace hbmshim::runtime {
namespace {

// The thread whose turn it is may be waiting for the GPU, and the GPU for this one.
constexpr auto kTurnTimeout = std::chrono::milliseconds(50);

template <typename Entry, typename Subject, typename Attribute>
std::uint64_t figure(const Entry& entry, Subject subject, Attribute attribute) {
  cuuint64_t value = 0;
  driver::insist(entry, subject, attribute, &value);
  return value;
}

}  // namespace

DriverPools::Turn DriverPools::take_turn() {
  Turn turn(turn_, std::try_to_lock);
  // The system clock, as ThreadSanitizer does not know the call that waits by the steady one.
  if (!turn) (void)turn.try_lock_until(std::chrono::system_clock::now() + kTurnTimeout);
  return turn;
}

void DriverPools::watch(CUmemoryPool pool) {
  const std::lock_guard lock(mutex_);
  if (std::find(pools_.begin(), pools_.end(), pool) == pools_.end()) pools_.push_back(pool);
}

bool DriverPools::forget(CUmemoryPool pool) {
  const std::lock_guard lock(mutex_);
  return std::erase(pools_, pool) > 0;
}

bool DriverPools::watches(CUmemoryPool pool) const {
  const std::lock_guard lock(mutex_);
  return std::find(pools_.begin(), pools_.end(), pool) != pools_.end();
}

DriverPools::Reserve DriverPools::of_pool(CUmemoryPool pool) {
  const std::uint64_t reserved =
      figure(driver::cuMemPoolGetAttribute, pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT);
  return {reserved, saturating_sub(reserved, figure(driver::cuMemPoolGetAttribute, pool,
                                                    CU_MEMPOOL_ATTR_USED_MEM_CURRENT))};
}

DriverPools::Reserve DriverPools::of_graphs() const {
  const auto& entry = driver::cuDeviceGetGraphMemAttribute;
  const std::uint64_t reserved = figure(entry, device_, CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT);
  return {reserved, saturating_sub(reserved, figure(entry, device_, CU_GRAPH_MEM_ATTR_USED_MEM_CURRENT))};
}

std::uint64_t DriverPools::reserved() const {
  const std::lock_guard lock(mutex_);
  if (pools_.empty() && !has_graphs_) return 0;
  const driver::RelaxedCapture relaxed;
  std::uint64_t total = has_graphs_ ? of_graphs().reserved : 0;
  for (CUmemoryPool pool : pools_) total += of_pool(pool).reserved;
  return total;
}

bool DriverPools::trim() {
  if (reserved() == 0) return false;
  const driver::RelaxedCapture relaxed;
  const std::lock_guard lock(mutex_);
  for (CUmemoryPool pool : pools_) driver::cuMemPoolTrimTo(pool, 0);
  const std::unique_lock unused(graph_memory_, std::try_to_lock);
  if (has_graphs_ && unused) driver::cuDeviceGraphMemTrim(device_);
  return true;
}

}  // namespace hbmshim::runtime
