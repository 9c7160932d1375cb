// What each setting, and each kind of card or surroundings, makes of the pool.
#include <dlfcn.h>

#include "tests/preload/support/shim_test.h"

namespace hbmshim::test {
namespace {

using Setting = ShimTest;

// In MiB, of the 960 that are free once there is a context.
struct PoolForm {
  const char* name;
  Settings settings;
  size_t least;
  size_t most;
};
using PoolSize = ShimTestWith<PoolForm>;

TEST_P(PoolSize, IsReachedInTheBackground) {
  start(GetParam().settings);
  EXPECT_EQ(mapped_bytes(), 0U) << "the pool opens at the first allocation";
  EXPECT_TRUE(in_pool(allocate(2 * kMiB)));
  const size_t mapped = settled_pool();
  EXPECT_GE(mapped, GetParam().least * kMiB);
  EXPECT_LE(mapped, GetParam().most * kMiB);
  EXPECT_EQ(logged(), 0U);
}

INSTANTIATE_TEST_SUITE_P(
    , PoolSize,
    testing::Values(
        PoolForm{"Default", {"HBMSHIM_POOL"}, 912, 922}, PoolForm{"Auto", {"HBMSHIM_POOL=auto"}, 912, 922},
        PoolForm{"Size", {"HBMSHIM_POOL=0.25GiB"}, 256, 256},
        PoolForm{"MoreThanTheCard", {"HBMSHIM_POOL=8G"}, 900, 922},
        PoolForm{"Half", {"HBMSHIM_POOL=50%"}, 478, 480}, PoolForm{"All", {"HBMSHIM_POOL=100%"}, 956, 960},
        PoolForm{"Nothing", {"HBMSHIM_POOL=0%"}, 2, 2}, PoolForm{"Grow", {"HBMSHIM_POOL=grow"}, 2, 2},
        PoolForm{"AutoUnderMps", {"HBMSHIM_POOL=auto", "CUDASIM_MPS=1"}, 2, 2},
        PoolForm{"SizeUnderMps", {"HBMSHIM_POOL=64M", "CUDASIM_MPS=1"}, 64, 64},
        PoolForm{"AutoInNumaMode", {"HBMSHIM_POOL=auto", "CUDASIM_ATTRIBUTES=100=1,130=1,131=1"}, 2, 2},
        PoolForm{"SizeInNumaMode", {"HBMSHIM_POOL=64M", "CUDASIM_ATTRIBUTES=100=1,130=1,131=1"}, 64, 64},
        PoolForm{"AutoInCdmmMode", {"HBMSHIM_POOL=auto", "CUDASIM_ATTRIBUTES=100=1"}, 912, 922},
        PoolForm{"AutoOnAnIntegratedGpu", {"HBMSHIM_POOL=auto", "CUDASIM_ATTRIBUTES=18=1"}, 2, 2},
        PoolForm{"WithoutRdma", {"HBMSHIM_POOL=64M", "CUDASIM_NO_RDMA=1"}, 64, 64},
        PoolForm{
            "SizeWithoutPeers", {"HBMSHIM_POOL=64M", "CUDASIM_DEVICES=1G,1G", "CUDASIM_NO_PEER=1"}, 64, 64}),
    kByName);

struct NoPoolCase {
  const char* name;
  Settings settings;
  size_t warnings;
};
using NoPool = ShimTestWith<NoPoolCase>;

TEST_P(NoPool, LeavesAllocationsToTheDriver) {
  start(GetParam().settings);
  for (const size_t bytes : {size_t{256}, 8 * kMiB}) {
    const CUdeviceptr block = allocate(bytes);
    EXPECT_FALSE(in_pool(block));
    stamp(block, bytes, 1);
    EXPECT_TRUE(has_stamp(block, bytes, 1));
    EXPECT_CU(cuMemFree(block));
  }
  EXPECT_EQ(cudasim_live().reservations, 0U);
  EXPECT_EQ(reported_free(), driver_free());
  EXPECT_EQ(logged(), GetParam().warnings);
  EXPECT_EQ(logged("device 0 runs without a pool"), GetParam().warnings);
}

INSTANTIATE_TEST_SUITE_P(
    , NoPool,
    testing::Values(NoPoolCase{"Off", {"HBMSHIM_POOL=off"}, 0},
                    NoPoolCase{"Disabled", {"HBMSHIM_DISABLE=1", "HBMSHIM_POOL=unreadable"}, 0},
                    NoPoolCase{"WithoutVmm", {"CUDASIM_NO_VMM=1"}, 1},
                    NoPoolCase{"NsightCompute", {"NV_NSIGHT_INJECTION_PORT_BASE=1"}, 0},
                    NoPoolCase{"ComputeSanitizer", {"NV_SANITIZER_INJECTION_PORT_BASE=1"}, 0},
                    NoPoolCase{"AutoWithoutPeers",
                               {"HBMSHIM_POOL=auto", "CUDASIM_DEVICES=1G,1G", "CUDASIM_NO_PEER=1"},
                               1}),
    kByName);

TEST_F(Setting, DisableMakesLookedUpFunctionsForward) {
  start({"HBMSHIM_DISABLE=1"});
  void* address = nullptr;
  ASSERT_CU(cuGetProcAddress("cuMemAlloc", &address, 12000, 0, nullptr));
  CUdeviceptr block = 0;
  ASSERT_CU(reinterpret_cast<decltype(&cuMemAlloc)>(address)(&block, kMiB));
  EXPECT_FALSE(in_pool(block));
}

TEST_F(Setting, APoolSizeIsNoLimit) {
  start({"HBMSHIM_POOL=64M"});
  EXPECT_TRUE(in_pool(allocate(512 * kMiB)));
}

TEST_F(Setting, NativeAboveSplitsAtItsSize) {
  start({"HBMSHIM_NATIVE_ABOVE=4M"});
  EXPECT_TRUE(in_pool(allocate(4 * kMiB)));
  const CUdeviceptr native = allocate(4 * kMiB + 1);
  EXPECT_FALSE(in_pool(native));
  EXPECT_CU(cuMemFree(native));

  for (const size_t rows : {1024, 1025}) {
    CUdeviceptr block = 0;
    size_t pitch = 0;
    ASSERT_CU(cuMemAllocPitch(&block, &pitch, 4000, rows, 4));
    EXPECT_EQ(in_pool(block), rows == 1024);
  }
}

uint32_t word_after_reuse(size_t bytes) {
  const CUdeviceptr block = allocate(bytes);
  stamp(block, bytes, 1);
  MUST(cuMemFree(block));
  EXPECT_EQ(allocate(bytes), block);
  return read_word(block) | read_word(block + bytes - 4);
}

TEST_F(Setting, ReusedBlocksKeepOldContents) {
  start({"HBMSHIM_POOL=16M"});
  EXPECT_NE(word_after_reuse(1000), 0U);
}

TEST_F(Setting, ZeroClearsReusedBlocksWithoutWaitingForOtherWork) {
  start({"HBMSHIM_POOL=16M", "HBMSHIM_ZERO=1"});
  allocate(1);
  settled_pool();
  EXPECT_EQ(word_after_reuse(1000), 0U);
  EXPECT_EQ(word_after_reuse(5 * kMiB), 0U);

  SpinFlag flag;
  ASSERT_CU(Kernels().spin(flag.address()));
  allocate(1000);
  flag.release();
  ASSERT_CU(cuCtxSynchronize());
  EXPECT_FALSE(flag.timed_out());
}

TEST_F(Setting, ABadValueFailsInitWithOneLine) {
  set({"HBMSHIM_POOL=lots"});
  testing::internal::CaptureStderr();
  EXPECT_CU_EQ(cuInit(0), CUDA_ERROR_INVALID_VALUE);
  EXPECT_CU_EQ(cuInit(0), CUDA_ERROR_INVALID_VALUE);
  const std::vector<std::string> lines = lines_of(testing::internal::GetCapturedStderr());
  ASSERT_EQ(lines.size(), 1U);
  for (const char* part : {"HBMSHIM_POOL", "lots", "grow"}) EXPECT_NE(lines[0].find(part), std::string::npos);
  EXPECT_CU_EQ(try_allocate(1), CUDA_ERROR_NOT_INITIALIZED);
}

TEST_F(Setting, AnUnknownNameGetsAWarningOnStandardError) {
  testing::internal::CaptureStderr();
  start({"HBMSHIM_LOG_FILE", "HBMSHIM_ZER0=1"});
  const std::vector<std::string> lines = lines_of(testing::internal::GetCapturedStderr());
  ASSERT_EQ(lines.size(), 1U);
  for (const char* part : {"HBMSHIM_ZER0", "HBMSHIM_ZERO"}) EXPECT_NE(lines[0].find(part), std::string::npos);
  EXPECT_TRUE(in_pool(allocate(1)));
}

TEST_F(Setting, ProcessesAppendToTheLogFile) {
  for (size_t runs = 1; runs <= 2; ++runs) {
    Puppet puppet({"HBMSHIM_LOG=info"});
    puppet.run("start");
    for (int i = 0; i < 3; ++i) puppet.run("allocate", {kMiB});
    puppet.close_input();
    EXPECT_EQ(puppet.wait(), 0);
    EXPECT_EQ(logged("served 3 allocations"), runs);
  }
}

TEST_F(Setting, AnUnwritableLogFileFallsBackToStandardError) {
  testing::internal::CaptureStderr();
  start({"HBMSHIM_LOG_FILE=" + path("missing/log")});
  EXPECT_NE(testing::internal::GetCapturedStderr().find("missing/log"), std::string::npos);
  EXPECT_TRUE(in_pool(allocate(1)));
}

TEST_F(Setting, AutoGrowsWithoutNvml) {
  Puppet puppet({"HBMSHIM_POOL=auto", "HBMSHIM_LOG=info", hiding("libnvidia-ml.so.1")});
  puppet.run("start");
  EXPECT_TRUE(puppet.run("in_pool", {puppet.run("allocate", {2 * kMiB})}));
  ASSERT_TRUE(eventually([&] { return puppet.run("keeper_rounds") > 6; }));
  EXPECT_EQ(puppet.run("mapped"), 4 * kMiB) << "one chunk";
  EXPECT_EQ(logged("without NVML"), 1U);
}

TEST_F(Setting, OrderedFallsBackToSyncOnAnOldDriver) {
  start({"HBMSHIM_FREE=ordered", "CUDASIM_DRIVER_VERSION=12020"});
  EXPECT_EQ(logged("12.5"), 1U);
  const CUdeviceptr block = allocate(kMiB);
  EXPECT_TRUE(in_pool(block));
  ASSERT_CU(cuMemsetD8Async(block, 1, 4, new_stream()));
  ASSERT_CU(cuMemFree(block));
  EXPECT_EQ(cudasim_live().pending_work, 0U);
}

}  // namespace
}  // namespace hbmshim::test
