// The figures and settings of a stream-ordered pool. Reserved memory is compared only where it does not
// depend on where blocks lie.
#include "tests/contract/stream_ordered.h"

namespace hbmshim::test {
namespace {

class Pool : public WithPool {
 protected:
  static constexpr size_t kBlock = 200 * kMiB;
  static constexpr size_t kBlockReserves = 224 * kMiB;

  [[nodiscard]] cuuint64_t used_peak() const { return figure(pool_, CU_MEMPOOL_ATTR_USED_MEM_HIGH); }
  [[nodiscard]] cuuint64_t reserved_peak() const { return figure(pool_, CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH); }
};

TEST_F(Pool, CountsRequestedBytesAndReservesWholeSteps) {
  constexpr size_t kThird = 33 * kMiB + 100;
  EXPECT_EQ(used(), 0);
  const CUdeviceptr first = take(1);
  EXPECT_EQ(used(), 1);
  EXPECT_EQ(reserved(), kPoolStep);
  const CUdeviceptr second = take(513);
  EXPECT_EQ(used(), 514);
  const CUdeviceptr third = take(kThird);
  EXPECT_EQ(used(), 514 + kThird);
  EXPECT_EQ(reserved(), 2 * kPoolStep);

  give(third);
  EXPECT_EQ(used(), 514);
  EXPECT_EQ(reserved(), 2 * kPoolStep);
  give(second);
  give(first);
  EXPECT_EQ(used(), 0);
}

TEST_F(Pool, PeaksLastUntilTheyAreReset) {
  give(take(kBlock));
  EXPECT_CU(cuStreamSynchronize(stream_));
  const CUdeviceptr block = take(kSmall);
  EXPECT_EQ(used_peak(), kBlock);
  EXPECT_EQ(reserved_peak(), kBlockReserves);

  for (const auto peak : {CU_MEMPOOL_ATTR_USED_MEM_HIGH, CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH}) {
    EXPECT_CU_EQ(set_figure(pool_, peak, 1), CUDA_ERROR_INVALID_VALUE);
    EXPECT_CU(set_figure(pool_, peak, 0));
  }
  EXPECT_EQ(used_peak(), kSmall);
  EXPECT_EQ(reserved_peak(), kPoolStep);
  EXPECT_CU_EQ(set_figure(pool_, CU_MEMPOOL_ATTR_USED_MEM_CURRENT, 0), CUDA_ERROR_INVALID_VALUE);
  give(block);
}

TEST_F(Pool, ShrinksOnlyAtAWaitThatCoversAFree) {
  CUevent event = nullptr;
  ASSERT_CU(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
  const std::function<CUresult()> waits[] = {[&] { return cuStreamSynchronize(stream_); },
                                             [&] { return cuEventSynchronize(event); }, cuCtxSynchronize};
  for (const auto& wait : waits) {
    SCOPED_TRACE(testing::Message() << "wait " << &wait - waits);
    give(take(kBlock));
    EXPECT_CU(cuMemPoolTrimTo(pool_, 0));
    cuStreamQuery(stream_);
    EXPECT_CU(cuStreamSynchronize(other_stream_));
    EXPECT_CU(cuEventRecord(event, stream_));
    cuEventQuery(event);
    EXPECT_EQ(reserved(), kBlockReserves);
    EXPECT_CU(wait());
    EXPECT_EQ(reserved(), 0);
  }
  EXPECT_CU(cuEventDestroy(event));
}

TEST_F(Pool, TheThresholdIsRoundedDown) {
  EXPECT_EQ(figure(pool_, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD), 0);
  constexpr std::pair<size_t, size_t> kKept[] = {
      {1, 0}, {32 * kMiB, 32 * kMiB}, {40 * kMiB, 32 * kMiB}, {300 * kMiB, kBlockReserves}};
  for (const auto& [threshold, kept] : kKept) {
    set_threshold(threshold);
    EXPECT_EQ(figure(pool_, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD), threshold);
    give(take(kBlock));
    EXPECT_CU(cuStreamSynchronize(stream_));
    EXPECT_EQ(reserved(), kept) << "threshold " << threshold;
  }
  set_threshold(0);
  EXPECT_CU(cuStreamSynchronize(other_stream_));
  EXPECT_EQ(reserved(), kBlockReserves);
}

TEST_F(Pool, ATrimIsRoundedUp) {
  set_threshold(kKeepAll);
  give(take(kBlock));
  EXPECT_CU(cuStreamSynchronize(stream_));
  constexpr std::pair<size_t, size_t> kKept[] = {
      {300 * kMiB, kBlockReserves}, {100 * kMiB, 128 * kMiB}, {64 * kMiB, 64 * kMiB}, {1, kPoolStep}, {0, 0}};
  for (const auto& [asked, kept] : kKept) {
    EXPECT_CU(cuMemPoolTrimTo(pool_, asked));
    EXPECT_EQ(reserved(), kept) << "trimmed to " << asked;
  }
}

TEST_F(Pool, APlainFreeShrinksItAtOnce) {
  const CUdeviceptr block = take(kBlock);
  EXPECT_CU(cuStreamSynchronize(stream_));
  EXPECT_CU(cuMemFree(block));
  EXPECT_EQ(reserved(), 0);
}

TEST_F(Pool, TheMaximumSizeIsRoundedUp) {
  for (const auto& [max_size, fitting] : {std::pair{kMiB, 32U}, {32 * kMiB, 32U}, {40 * kMiB, 64U}}) {
    CUmemoryPool pool = new_pool(max_size);
    std::vector<CUdeviceptr> blocks(fitting);
    for (CUdeviceptr& block : blocks) block = allocate_from(pool, kMiB, stream_);
    CUdeviceptr refused = 0;
    EXPECT_CU_EQ(cuMemAllocFromPoolAsync(&refused, kMiB, pool, stream_), CUDA_ERROR_OUT_OF_MEMORY);
    for (const CUdeviceptr block : blocks) give(block);
    EXPECT_CU(cuStreamSynchronize(stream_));
    give(allocate_from(pool, kMiB, stream_));
    EXPECT_CU(cuMemPoolDestroy(pool));
  }
}

TEST_F(Pool, ReusePoliciesChangeBesideLiveBlocks) {
  const CUdeviceptr before = take(kSmall);
  for (const auto policy : kReusePolicies) {
    for (const int wanted : {1, 0}) {
      uint64_t value = kUntouched;
      EXPECT_CU(cuMemPoolGetAttribute(pool_, policy, &value));
      EXPECT_EQ(static_cast<int>(value), wanted) << "policy " << policy;
      set_policy(pool_, policy, 0);
    }
  }
  const CUdeviceptr after = take(kLarge);
  EXPECT_EQ(used(), kSmall + kLarge);
  give(before);
  EXPECT_EQ(used(), kLarge);
  give(after);
  EXPECT_EQ(used(), 0);
  EXPECT_EQ(used_peak(), kSmall + kLarge);
}

TEST_F(Pool, WithoutReusePoliciesNoOtherStreamGetsAFreedBlock) {
  for (const auto policy : kReusePolicies) set_policy(pool_, policy, 0);
  const CUdeviceptr first = take(kPoolStep);
  give(first);
  cuStreamQuery(stream_);
  const CUdeviceptr second = allocate_from(pool_, kPoolStep, other_stream_);
  EXPECT_NE(second, first);
  EXPECT_CU(cuMemFreeAsync(second, other_stream_));
}

// The shim leaves a pool to the driver if one of its reuse policies is off.
TEST_F(Pool, TheDriversGrowsIfItsSpareBytesAreInPieces) {
  if (shim_is_loaded()) set_policy(pool_, CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES, 0);
  std::vector<CUdeviceptr> blocks(2 * kPoolStep / kMiB);
  for (CUdeviceptr& block : blocks) block = take(kMiB);
  for (size_t i = 0; i < blocks.size(); i += 2) give(blocks[i]);
  EXPECT_CU(cuStreamSynchronize(stream_));
  const size_t before = reserved();
  EXPECT_GE(before - used(), kPoolStep);

  const CUdeviceptr large = take(kPoolStep);
  EXPECT_GT(reserved(), before);
  give(large);
  for (size_t i = 1; i < blocks.size(); i += 2) give(blocks[i]);
}

TEST_F(Pool, TheCurrentOneServesUntilItIsDestroyed) {
  const auto serving_pool = [&] {
    CUdeviceptr block = 0;
    EXPECT_CU(cuMemAllocAsync(&block, kSmall, stream_));
    const uint64_t pool = ask(CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE, block).value;
    give(block);
    return reinterpret_cast<CUmemoryPool>(pool);
  };
  CUmemoryPool standard = nullptr;
  CUmemoryPool brief = new_pool();
  CUmemLocation device{CU_MEM_LOCATION_TYPE_DEVICE, 0};
  ASSERT_CU(cuDeviceGetDefaultMemPool(&standard, 0));
  EXPECT_EQ(serving_pool(), standard);
  EXPECT_CU(cuDeviceSetMemPool(0, pool_));
  EXPECT_EQ(serving_pool(), pool_);
  EXPECT_CU(cuMemSetMemPool(&device, CU_MEM_ALLOCATION_TYPE_PINNED, brief));
  EXPECT_EQ(serving_pool(), brief);
  EXPECT_CU(cuMemPoolDestroy(brief));
  EXPECT_EQ(serving_pool(), standard);
  EXPECT_NE(cuMemPoolDestroy(standard), CUDA_SUCCESS);
  EXPECT_EQ(serving_pool(), standard);
}

TEST_F(Pool, ItsOwnDeviceHasAccess) {
  CUmemLocation device{CU_MEM_LOCATION_TYPE_DEVICE, 0};
  CUmemAccess_flags flags = CU_MEM_ACCESS_FLAGS_PROT_NONE;
  EXPECT_CU(cuMemPoolGetAccess(&flags, pool_, &device));
  EXPECT_EQ(flags, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
}

TEST_F(Pool, APeerReachesOldAndNewBlocksOnceItHasAccess) {
  int cards = 0;
  int peers = 0;
  ASSERT_CU(cuDeviceGetCount(&cards));
  if (cards < 2 || cuDeviceCanAccessPeer(&peers, 1, 0) != CUDA_SUCCESS || peers == 0)
    GTEST_SKIP() << "needs two cards that are peers";
  CUmemAccessDesc access{{CU_MEM_LOCATION_TYPE_DEVICE, 1}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CUmemAccess_flags flags = access.flags;
  EXPECT_CU(cuMemPoolGetAccess(&flags, pool_, &access.location));
  EXPECT_EQ(flags, CU_MEM_ACCESS_FLAGS_PROT_NONE);
  const CUdeviceptr before = take(kSmall);
  ASSERT_CU(cuMemPoolSetAccess(pool_, &access, 1));
  EXPECT_CU(cuMemPoolGetAccess(&flags, pool_, &access.location));
  EXPECT_EQ(flags, access.flags);
  const CUdeviceptr after = take(kHuge);
  EXPECT_CU(cuStreamSynchronize(stream_));

  CUcontext peer = nullptr;
  ASSERT_CU(cuCtxCreate(&peer, nullptr, 0, 1));
  const Kernels loaded;
  const CUdeviceptr targets[] = {before, after + kHuge - kSmall};
  for (const CUdeviceptr target : targets) EXPECT_CU(loaded.fill(target, kSmall / 4, 0x07070707));
  EXPECT_CU(cuCtxSynchronize());
  EXPECT_CU(cuCtxDestroy(peer));
  for (const CUdeviceptr target : targets) EXPECT_TRUE(holds(target, kSmall, 7));
  give(before);
  give(after);
}

}  // namespace
}  // namespace hbmshim::test
