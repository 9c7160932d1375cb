// The control API of cudasim.h.
#include <sys/resource.h>

#include <thread>

#include "tests/sim/cudasim.h"
#include "tests/support/cuda_test.h"

namespace hbmshim::test {
namespace {

class SimControl : public CudaTest {
 protected:
  void TearDown() override {
    cudasim_reset();
    CudaTest::TearDown();
  }

  CUdeviceptr block_ = 0;
};

TEST_F(SimControl, FailsTheNthCallOnceAndWithoutEffect) {
  ASSERT_TRUE(on_simulator());
  cudasim_reset();
  cudasim_fail_once("cuMemAlloc_v2", 2, CUDA_ERROR_UNKNOWN);
  EXPECT_CU(cuMemAlloc(&block_, 1));
  EXPECT_EQ(cudasim_faults_fired(), 0);
  EXPECT_CU_EQ(cuMemAlloc(&block_, 1), CUDA_ERROR_UNKNOWN);
  EXPECT_CU(cuMemAlloc(&block_, 1));
  EXPECT_EQ(cudasim_faults_fired(), 1);
  EXPECT_EQ(cudasim_calls("cuMemAlloc"), 3);
  EXPECT_EQ(cudasim_live().native_blocks, 2);
}

TEST_F(SimControl, FailsEveryFunctionFromTheNthCallOn) {
  cudasim_fail_from(nullptr, 2, CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_CU(cuMemAlloc(&block_, 1));
  EXPECT_CU_EQ(cuCtxSynchronize(), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_CU_EQ(cuMemFree(block_), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_STREQ(cudasim_last_fault(), "cuMemFree");
  cudasim_reset();
  EXPECT_CU(cuMemFree(block_));
}

TEST_F(SimControl, BlockedCallHoldsUpNoOther) {
  ASSERT_CU(cuMemAlloc(&block_, 1));
  cudasim_block("cuMemFree");
  std::thread freeing([block = block_] { EXPECT_CU(cuMemFree(block)); });
  EXPECT_EQ(cudasim_wait_until_blocked("cuMemFree", 10'000), 1);
  EXPECT_CU(cuMemAlloc(&block_, 1));
  EXPECT_EQ(cudasim_live().native_blocks, 2);
  cudasim_unblock("cuMemFree");
  freeing.join();
  EXPECT_EQ(cudasim_live().native_blocks, 1);
}

TEST_F(SimControl, OffersANewerVariantFromItsVersionOn) {
  void* function = nullptr;
  cudasim_offer_newer_variant("cuMemAlloc", 13000);
  ASSERT_CU(cuGetProcAddress("cuMemAlloc", &function, 12000, 0, nullptr));
  EXPECT_EQ(function, reinterpret_cast<void*>(cuMemAlloc_v2));
  ASSERT_CU(cuGetProcAddress("cuMemAlloc", &function, 13000, 0, nullptr));
  EXPECT_NE(function, reinterpret_cast<void*>(cuMemAlloc_v2));
  EXPECT_NE(function, nullptr);
}

TEST_F(SimControl, CountsThousandsOfMappingsThatNeedNoDescriptors) {
  constexpr size_t kChunks = 4000;
  constexpr size_t kChunk = 2 * kMiB;
  constexpr size_t kReserved = 4096 * kGiB;
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = 256;
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &files), 0);
  const CUmemAllocationProp properties{CU_MEM_ALLOCATION_TYPE_PINNED,
                                       CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
                                       {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
  ASSERT_CU(cuMemAddressReserve(&block_, kReserved, 0, 0, 0));
  for (size_t i = 0; i < kChunks; ++i) {
    CUmemGenericAllocationHandle handle = 0;
    ASSERT_CU(cuMemCreate(&handle, kChunk, &properties, 0));
    ASSERT_CU(cuMemMap(block_ + i * kChunk, kChunk, 0, handle, 0));
    ASSERT_CU(cuMemRelease(handle));
  }
  EXPECT_EQ(cudasim_live().mappings, kChunks);
  EXPECT_EQ(cudasim_live().handle_bytes, kChunks * kChunk);
  EXPECT_EQ(cudasim_is_vmm(block_ + kChunks * kChunk - 1), 1);
  EXPECT_EQ(cudasim_is_vmm(block_ + kChunks * kChunk), 0);

  ASSERT_CU(cuMemUnmap(block_, kChunks * kChunk));
  ASSERT_CU(cuMemAddressFree(block_, kReserved));
  EXPECT_EQ(cudasim_live().handles, 0);
  EXPECT_EQ(cudasim_live().reservations, 0);
}

}  // namespace
}  // namespace hbmshim::test
