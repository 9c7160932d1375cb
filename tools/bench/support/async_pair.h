// Times cudaMallocAsync + cudaFreeAsync.
#pragma once

#include <cstdint>

#include "support/timing.h"

namespace support {

inline void keep_async_pool_warm() {
  cudaMemPool_t pool = nullptr;
  std::uint64_t never = UINT64_MAX;
  CHECK(cudaDeviceGetDefaultMemPool(&pool, 0));
  CHECK(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &never));
}

inline void async_pair(std::size_t bytes, cudaStream_t stream) {
  void* block = nullptr;
  CHECK(cudaMallocAsync(&block, bytes, stream));
  CHECK(cudaFreeAsync(block, stream));
}

inline void time_async_pair(std::size_t bytes, cudaStream_t stream) {
  report_batches("async." + std::to_string(bytes), [&] { async_pair(bytes, stream); });
  CHECK(cudaStreamSynchronize(stream));
}

}  // namespace support
