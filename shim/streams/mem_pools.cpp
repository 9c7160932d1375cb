#include "shim/streams/mem_pools.h"

#include <algorithm>

#include "shim/driver/scopes.h"
#include "shim/quota/driver_pools.h"

namespace hbmshim::streams {
namespace {

// Memory that can be exported, or has some special use, must be the driver's.
bool is_ordinary(const CUmemPoolProps& properties, CUdevice device) {
  return properties.allocType == CU_MEM_ALLOCATION_TYPE_PINNED &&
         properties.handleTypes == CU_MEM_HANDLE_TYPE_NONE &&
         properties.location.type == CU_MEM_LOCATION_TYPE_DEVICE && properties.location.id == device &&
         properties.usage == 0 && std::ranges::max(properties.reserved) == 0;
}

}  // namespace

MemPool* MemPools::served_by_handle(CUmemoryPool handle) const {
  for (MemPool& pool : pools_) {
    if (pool.serves(handle)) return &pool;
  }
  return nullptr;
}

MemPool* MemPools::find(CUmemoryPool handle) const {
  for (MemPool& pool : pools_) {
    if (!pool.is_closed() && pool.handle() == handle) return &pool;
  }
  return nullptr;
}

MemPool* MemPools::look_up(CUmemoryPool handle, AllowPeer allow_peer) {
  if (default_ == nullptr) {
    const driver::RelaxedCapture relaxed;
    CUmemoryPool standard = nullptr;
    if (driver::cuDeviceGetDefaultMemPool(&standard, device_) != CUDA_SUCCESS) return nullptr;
    std::unique_lock lock(mutex_);
    MemPool* pool = find(standard);
    if (pool == nullptr) pool = &open(standard, 0);
    lock.unlock();
    if (access_set(*pool, allow_peer) != CUDA_SUCCESS) return nullptr;
    lock.lock();
    if (read_policy(*pool) != CUDA_SUCCESS) return nullptr;
    default_ = pool;
  }
  if (handle == nullptr && current_ == nullptr) {
    const std::lock_guard lock(mutex_);
    CUmemoryPool current = nullptr;
    if (driver::cuDeviceGetMemPool(&current, device_) == CUDA_SUCCESS) current_ = find(current);
  }
  return served(handle);
}

void MemPools::created(CUmemoryPool handle, const CUmemPoolProps& properties) {
  if (!is_ordinary(properties, device_)) return;
  const std::lock_guard lock(mutex_);
  open(handle, properties.maxSize).set_policy(true, 0);
}

MemPool& MemPools::open(CUmemoryPool handle, std::uint64_t most) {
  MemPool* unused = nullptr;
  for (MemPool& pool : pools_) {
    if (pool.is_unused()) unused = &pool;
  }
  MemPool& pool = unused != nullptr ? *unused : pools_.add();
  pool.open(handle, most);
  return pool;
}

void MemPools::attribute_set(MemPool& pool, CUmemPool_attribute attribute) {
  const std::lock_guard lock(mutex_);
  if (read_policy(pool) != CUDA_SUCCESS) pool.set_policy(false, 0);
  pool.reset_peak(attribute);
}

// A program turns a reuse policy off to get the same addresses in every run, which only the driver can
// promise.
CUresult MemPools::read_policy(MemPool& pool) {
  HBMSHIM_TRY(read_drivers_part(pool));
  const driver::RelaxedCapture relaxed;
  bool may_reuse = true;
  for (const auto policy :
       {CU_MEMPOOL_ATTR_REUSE_FOLLOW_EVENT_DEPENDENCIES, CU_MEMPOOL_ATTR_REUSE_ALLOW_OPPORTUNISTIC,
        CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES}) {
    int is_on = 0;
    HBMSHIM_TRY(driver::cuMemPoolGetAttribute(pool.handle(), policy, &is_on));
    may_reuse &= is_on != 0;
  }
  cuuint64_t threshold = 0;
  HBMSHIM_TRY(driver::cuMemPoolGetAttribute(pool.handle(), CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &threshold));
  pool.set_policy(may_reuse, threshold);
  return CUDA_SUCCESS;
}

CUresult MemPools::read_drivers_part(MemPool& pool) {
  const driver::RelaxedCapture relaxed;
  const auto figures = relaxed ? quota::DriverPools::of_pool(pool.handle()) : std::nullopt;
  if (figures) pool.set_drivers_part(figures->reserved - figures->spare, figures->reserved);
  return figures ? CUDA_SUCCESS : CUDA_ERROR_UNKNOWN;
}

// A pool that has only the driver's blocks, and gets no others, has the driver's peaks.
void MemPools::read_drivers_parts(bool may_have_grown) {
  for (MemPool& pool : pools_) {
    if (!may_have_grown && !pool.has_drivers_part()) continue;
    if (!pool.is_served() && pool.figures().taken == 0) continue;
    const std::lock_guard lock(mutex_);
    if (!pool.is_closed()) read_drivers_part(pool);
  }
}

CUresult MemPools::access_set(const MemPool& pool, AllowPeer allow_peer) const {
  const driver::RelaxedCapture relaxed;
  for (CUdevice peer = 0; peer < device_count_; ++peer) {
    if (peer == device_) continue;
    CUmemAccess_flags access = CU_MEM_ACCESS_FLAGS_PROT_NONE;
    CUmemLocation location{CU_MEM_LOCATION_TYPE_DEVICE, peer};
    HBMSHIM_TRY(driver::cuMemPoolGetAccess(&access, pool.handle(), &location));
    if (access != CU_MEM_ACCESS_FLAGS_PROT_NONE) HBMSHIM_TRY(allow_peer(peer));
  }
  return CUDA_SUCCESS;
}

void MemPools::current_set() {
  const std::lock_guard lock(mutex_);
  current_ = nullptr;
}

CUresult MemPools::destroy(MemPool& pool, FunctionRef<CUresult()> call) {
  const std::lock_guard lock(mutex_);
  HBMSHIM_TRY(call());
  pool.close();
  current_ = nullptr;
  return CUDA_SUCCESS;
}

std::uint64_t MemPools::spare() const {
  std::uint64_t bytes = 0;
  for (MemPool& pool : pools_) {
    const MemPool::Figures figures = pool.figures();
    bytes += figures.reserved - std::max<std::int64_t>(figures.taken, 0);
  }
  return bytes;
}

}  // namespace hbmshim::streams
