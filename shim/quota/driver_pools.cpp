#include "shim/quota/driver_pools.h"

#include <algorithm>
#include <chrono>

#include "shim/base/timeouts.h"
#include "shim/driver/scopes.h"

namespace hbmshim::quota {
namespace {

template <typename Entry, typename Subject, typename Attribute>
std::optional<DriverPools::Figures> read_figures(const Entry& entry, Subject subject,
                                                 Attribute reserved_attribute, Attribute used_attribute) {
  cuuint64_t reserved = 0;
  cuuint64_t used = 0;
  if (entry(subject, reserved_attribute, &reserved) != CUDA_SUCCESS ||
      entry(subject, used_attribute, &used) != CUDA_SUCCESS)
    return std::nullopt;
  return DriverPools::Figures{reserved, saturating_sub(reserved, used)};
}

}  // namespace

DriverPools::Turn DriverPools::take_turn() {
  Turn turn(turn_, std::try_to_lock);
  // The system clock, as ThreadSanitizer does not know the call that waits by the steady one.
  if (!turn) (void)turn.try_lock_until(std::chrono::system_clock::now() + timeouts::kOpenCharges.timeout);
  return turn;
}

void DriverPools::watch(CUmemoryPool pool) {
  const std::lock_guard lock(mutex_);
  if (std::find(pools_.begin(), pools_.end(), pool) == pools_.end()) pools_.push_back(pool);
}

void DriverPools::forget(CUmemoryPool pool) {
  const std::lock_guard lock(mutex_);
  std::erase(pools_, pool);
}

bool DriverPools::watches(CUmemoryPool pool) const {
  const std::lock_guard lock(mutex_);
  return std::find(pools_.begin(), pools_.end(), pool) != pools_.end();
}

std::optional<DriverPools::Figures> DriverPools::of_pool(CUmemoryPool pool) {
  return read_figures(driver::cuMemPoolGetAttribute, pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT,
                      CU_MEMPOOL_ATTR_USED_MEM_CURRENT);
}

std::optional<DriverPools::Figures> DriverPools::of_graphs(CUdevice device) {
  return read_figures(driver::cuDeviceGetGraphMemAttribute, device, CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT,
                      CU_GRAPH_MEM_ATTR_USED_MEM_CURRENT);
}

std::optional<std::uint64_t> DriverPools::reserved() const {
  const auto figures = total();
  return figures ? std::optional(figures->reserved) : std::nullopt;
}

std::optional<DriverPools::Figures> DriverPools::total() const {
  const std::lock_guard lock(mutex_);
  if (pools_.empty() && !has_graphs_) return Figures{};
  const driver::RelaxedCapture relaxed;
  if (!relaxed) return std::nullopt;
  Figures sum;
  const auto add = [&](const std::optional<Figures>& figures) {
    if (figures) sum = {sum.reserved + figures->reserved, sum.spare + figures->spare};
    return figures.has_value();
  };
  const bool is_known = (!has_graphs_ || add(of_graphs(device_))) &&
                        std::ranges::all_of(pools_, [&](CUmemoryPool pool) { return add(of_pool(pool)); });
  return is_known ? std::optional(sum) : std::nullopt;
}

bool DriverPools::trim() {
  if (reserved() == 0U) return false;
  const driver::RelaxedCapture relaxed;
  if (!relaxed) return false;
  const std::lock_guard lock(mutex_);
  for (CUmemoryPool pool : pools_) driver::cuMemPoolTrimTo(pool, 0);
  const std::unique_lock unused(graph_memory_, std::try_to_lock);
  if (has_graphs_ && unused) driver::cuDeviceGraphMemTrim(device_);
  return true;
}

}  // namespace hbmshim::quota
