// Stream-ordered calls in short form.
#pragma once

#include "tests/preload/support/shim_test.h"

namespace hbmshim::test {

// Work then stays pending however often the library asks about it.
inline constexpr const char* kPendingForGood = "CUDASIM_QUERY_PROGRESS=0";

inline CUdeviceptr allocate_on(CUstream stream, size_t bytes) {
  CUdeviceptr block = 0;
  MUST(cuMemAllocAsync(&block, bytes, stream));
  return block;
}

inline CUmemoryPool default_mem_pool() {
  CUmemoryPool pool = nullptr;
  MUST(cuDeviceGetDefaultMemPool(&pool, 0));
  return pool;
}

inline void never_release() {
  cuuint64_t threshold = ~cuuint64_t{0};
  MUST(cuMemPoolSetAttribute(default_mem_pool(), CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &threshold));
}

inline size_t fence_calls() {
  return cudasim_calls("cuEventRecord") + cudasim_calls("cuCtxRecordEvent") +
         cudasim_calls("cuCtxSynchronize");
}

// Whether a free of a fresh block, with nothing submitted since the last one, does without the driver.
inline bool skips_its_wait() {
  MUST(cuMemFree(allocate(1)));
  MUST(cuMemFree(allocate(1)));
  const size_t before = fence_calls();
  MUST(cuMemFree(allocate(1)));
  return fence_calls() == before;
}

// The keeper has to look at the process's libraries first, and then at the NVML that it loads itself.
inline void await_skipping() {
  MUST(cuMemFree(allocate(1)));
  let_keeper_run();
  if (!eventually(skips_its_wait)) throw std::runtime_error("frees still wait");
}

}  // namespace hbmshim::test
