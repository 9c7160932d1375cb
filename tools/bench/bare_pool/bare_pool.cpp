#include "bare_pool.h"

#include <fstream>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "real.h"

namespace bare_pool {
namespace {

constexpr bool kWaits = BARE_POOL_WAITS;

class Pool {
 public:
  CUresult allocate(CUdeviceptr* address, std::size_t requested) {
    const std::size_t alignment = requested > (1U << 20) ? 2U << 20 : 512;
    const std::size_t bytes = round_up(requested, alignment);
    const std::lock_guard lock(mutex_);
    if (end_ == 0) {
      if (const CUresult status = open(); status != CUDA_SUCCESS) return status;
    }
    if (auto& idle = idle_[bytes]; !idle.empty()) {
      *address = idle.back();
      idle.pop_back();
    } else {
      const CUdeviceptr start = round_up(next_, alignment);
      if (start + bytes > end_) return CUDA_ERROR_OUT_OF_MEMORY;
      *address = start;
      next_ = start + bytes;
      sizes_[start] = bytes;
    }
    ++served_;
    return CUDA_SUCCESS;
  }

  CUresult release(CUdeviceptr address) {
    if (kWaits) {
      if (const CUresult status = synchronize_(); status != CUDA_SUCCESS) return status;
    }
    const std::lock_guard lock(mutex_);
    const auto block = sizes_.find(address);
    if (block == sizes_.end()) return CUDA_ERROR_INVALID_VALUE;
    idle_[block->second].push_back(address);
    return CUDA_SUCCESS;
  }

  // The shim's own line, so that the runners check both alike.
  void log_use() {
    const std::lock_guard lock(mutex_);
    if (const char* path = std::getenv("HBMSHIM_LOG_FILE")) {
      std::ofstream(path, std::ios::app) << "served " << served_ << " allocations from the pool\n";
    }
  }

 private:
  static std::size_t round_up(std::size_t value, std::size_t step) {
    return (value + step - 1) / step * step;
  }

  CUresult open() {
    std::size_t free = 0;
    std::size_t total = 0;
    CUresult status = driver_function<decltype(cuMemGetInfo)>("cuMemGetInfo_v2")(&free, &total);
    const std::size_t bytes = free / 5 * 4;
    if (status == CUDA_SUCCESS)
      status = driver_function<decltype(cuMemAlloc)>("cuMemAlloc_v2")(&next_, bytes);
    if (status == CUDA_SUCCESS) end_ = next_ + bytes;
    return status;
  }

  CUresult (*const synchronize_)() = driver_function<CUresult()>("cuCtxSynchronize");
  std::mutex mutex_;  // guards all below
  CUdeviceptr next_ = 0;
  CUdeviceptr end_ = 0;
  std::unordered_map<CUdeviceptr, std::size_t> sizes_;
  std::unordered_map<std::size_t, std::vector<CUdeviceptr>> idle_;
  std::size_t served_ = 0;
};

// Never destroyed: programs free from their exit handlers.
Pool& pool() {
  static Pool* const kPool = [] {
    std::atexit([] { pool().log_use(); });
    return new Pool;
  }();
  return *kPool;
}

}  // namespace

CUresult allocate(CUdeviceptr* address, std::size_t bytes) {
  return bytes == 0 ? CUDA_ERROR_INVALID_VALUE : pool().allocate(address, bytes);
}

CUresult release(CUdeviceptr address) { return address == 0 ? CUDA_SUCCESS : pool().release(address); }

}  // namespace bare_pool
