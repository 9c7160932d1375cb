// Kernels' stacks under a limit: they get room first, or are refused as on a card of that size.
#include "tests/preload/support/quota_test.h"

namespace hbmshim::test {
namespace {

constexpr size_t kStackBytes = 480 * kMiB;  // for 16 KiB on each thread

struct Raise {
  const char* name;
  CUresult (*call)(const Kernels& kernels, CUdeviceptr word);
  Settings settings;
};

CUresult by_launch(const Kernels& kernels, CUdeviceptr word) { return kernels.big_stack(word); }
CUresult by_limit(const Kernels& /*kernels*/, CUdeviceptr /*word*/) {
  return cuCtxSetLimit(CU_LIMIT_STACK_SIZE, 16 * kKiB);
}

using Stacks = QuotaWith<Raise>;

TEST_P(Stacks, AreRefusedUntilThereIsRoom) {
  start(GetParam().settings);
  const Kernels kernels;
  const CUdeviceptr word = allocate(4);
  const CUdeviceptr block = allocate(1700 * kMiB);
  EXPECT_CU_EQ(GetParam().call(kernels, word), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_CU(kernels.fill(word, 1, 1));
  ASSERT_CU(cuMemFree(block));
  ASSERT_CU(GetParam().call(kernels, word));
  EXPECT_GT(charged(), kStackBytes);

  EXPECT_TRUE(is_at_limit(Hoard().exhaust(kBlocks).last));
  EXPECT_TRUE(is_at_limit(cudasim_card_peak(0)));
}

TEST_P(Stacks, NeedRoomOnlyOnce) {
  start(GetParam().settings);
  const Kernels kernels;
  const CUdeviceptr word = allocate(4);
  ASSERT_CU(GetParam().call(kernels, word));
  allocate_all(16 * kMiB);
  EXPECT_CU(by_launch(kernels, word));
  EXPECT_CU(by_limit(kernels, word));
}

INSTANTIATE_TEST_SUITE_P(
    , Stacks,
    testing::Values(Raise{"ByALaunch", by_launch, {"HBMSHIM_POOL=100%"}},
                    Raise{"ByALaunchWithoutAPool", by_launch, {"HBMSHIM_POOL=off"}},
                    Raise{"ByALaunchWithoutFigures", by_launch, {"CUDASIM_NVML_NO_FIGURES=1"}},
                    Raise{"ByTheLimit", by_limit, {"HBMSHIM_POOL=100%"}}),
    kByName);

using StackSizes = Quota;

TEST_F(StackSizes, AreAskedForOnceForEachKernel) {
  start();
  const Kernels kernels;
  const CUdeviceptr word = allocate(4);
  for (int i = 0; i < 10; ++i) ASSERT_CU(kernels.fill(word, 1, 1));
  EXPECT_EQ(cudasim_calls("cuFuncGetAttribute"), 1U);
}

TEST_F(StackSizes, CountAgainOnceTheProgramHasLoweredThem) {
  start();
  const Kernels kernels;
  const CUdeviceptr word = allocate(4);
  ASSERT_CU(kernels.big_stack(word));
  ASSERT_CU(cuCtxSetLimit(CU_LIMIT_STACK_SIZE, kKiB));
  allocate(1700 * kMiB);
  EXPECT_CU_EQ(kernels.big_stack(word), CUDA_ERROR_OUT_OF_MEMORY);
}

TEST_F(StackSizes, AreClaimedOnceForTwoThreads) {
  start();
  allocate(1200 * kMiB);
  cudasim_delay("cuCtxSetLimit", 200);
  const auto raise = [] { EXPECT_CU(cuCtxSetLimit(CU_LIMIT_STACK_SIZE, 16 * kKiB)); };
  auto other = on_thread(raise);
  raise();
  other.get();
}

TEST_F(StackSizes, HoldUpNoRetainWhileTheyGrow) {
  start();
  cudasim_block("cuCtxSetLimit");
  auto raising = on_thread([] { MUST(cuCtxSetLimit(CU_LIMIT_STACK_SIZE, 16 * kKiB)); });
  ASSERT_TRUE(cudasim_wait_until_blocked("cuCtxSetLimit", 20'000));
  const auto retaining = on_thread([] { use_device(0); });
  EXPECT_TRUE(is_done(retaining, kDeadline));
  cudasim_unblock("cuCtxSetLimit");
  raising.get();
}

TEST_F(StackSizes, BeyondTheLargestGetTheDriversError) {
  start();
  EXPECT_CU_EQ(cuCtxSetLimit(CU_LIMIT_STACK_SIZE, kMiB), CUDA_ERROR_INVALID_VALUE);
}

}  // namespace
}  // namespace hbmshim::test
