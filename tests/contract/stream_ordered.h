// What the tests of stream-ordered allocation share.
#pragma once

#include "tests/contract/contract.h"

namespace hbmshim::test {

// A pool reserves memory in such steps.
inline constexpr size_t kPoolStep = 32 * kMiB;
inline constexpr cuuint64_t kKeepAll = UINT64_MAX;
inline constexpr CUmemPool_attribute kReusePolicies[] = {CU_MEMPOOL_ATTR_REUSE_FOLLOW_EVENT_DEPENDENCIES,
                                                         CU_MEMPOOL_ATTR_REUSE_ALLOW_OPPORTUNISTIC,
                                                         CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES};

inline CUmemoryPool new_pool(size_t max_size = 0) {
  const CUmemPoolProps properties{.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                                  .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0},
                                  .maxSize = max_size};
  CUmemoryPool pool = nullptr;
  EXPECT_CU(cuMemPoolCreate(&pool, &properties));
  return pool;
}

inline CUdeviceptr allocate_from(CUmemoryPool pool, size_t bytes, CUstream stream) {
  CUdeviceptr block = 0;
  EXPECT_CU(cuMemAllocFromPoolAsync(&block, bytes, pool, stream)) << bytes << " bytes";
  return block;
}

inline cuuint64_t figure(CUmemoryPool pool, CUmemPool_attribute attribute) {
  cuuint64_t value = kUntouched;
  EXPECT_CU(cuMemPoolGetAttribute(pool, attribute, &value));
  return value;
}

inline CUresult set_figure(CUmemoryPool pool, CUmemPool_attribute attribute, cuuint64_t value) {
  return cuMemPoolSetAttribute(pool, attribute, &value);
}

inline void set_policy(CUmemoryPool pool, CUmemPool_attribute policy, int value) {
  EXPECT_CU(cuMemPoolSetAttribute(pool, policy, &value));
}

// Each test has a pool of its own: cuMemFree leaves the driver's figure for used memory too high for good.
class WithPool : public Contract {
 protected:
  void SetUp() override {
    Contract::SetUp();
    pool_ = new_pool();
    ASSERT_NE(pool_, nullptr);
  }

  void TearDown() override {
    Contract::TearDown();
    if (pool_ == nullptr) return;
    EXPECT_CU(cuMemPoolDestroy(pool_));
  }

  [[nodiscard]] CUdeviceptr take(size_t bytes) const { return allocate_from(pool_, bytes, stream_); }
  void give(CUdeviceptr block) const { EXPECT_CU(cuMemFreeAsync(block, stream_)); }

  [[nodiscard]] cuuint64_t used() const { return figure(pool_, CU_MEMPOOL_ATTR_USED_MEM_CURRENT); }
  [[nodiscard]] cuuint64_t reserved() const { return figure(pool_, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT); }
  void set_threshold(cuuint64_t bytes) const {
    EXPECT_CU(set_figure(pool_, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, bytes));
  }

  CUmemoryPool pool_ = nullptr;
};

}  // namespace hbmshim::test
