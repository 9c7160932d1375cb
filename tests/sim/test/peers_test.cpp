// Which card reaches which memory.
#include <array>
#include <cstdlib>

#include "tests/support/cuda_test.h"
#include "tests/support/kernels.h"

namespace hbmshim::test {
namespace {

// Before any test of this program can call cuInit.
const int kTwoCards = setenv("CUDASIM_DEVICES", "16G,16G", 1);  // NOLINT(concurrency-mt-unsafe)

// Device 1 is current, and device 0 holds the memory.
class SimPeers : public CudaTest {
 protected:
  void SetUp() override {
    ASSERT_EQ(kTwoCards, 0);
    CudaTest::SetUp();
    const CUmemAllocationProp properties{CU_MEM_ALLOCATION_TYPE_PINNED, {}, {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
    CUmemGenericAllocationHandle handle = 0;
    ASSERT_CU(cuMemAlloc(&native_, kBytes));
    ASSERT_CU(cuMemCreate(&handle, kBytes, &properties, 0));
    ASSERT_CU(cuMemAddressReserve(&mapped_, kBytes, 0, 0, 0));
    ASSERT_CU(cuMemMap(mapped_, kBytes, 0, handle, 0));
    ASSERT_CU(cuMemRelease(handle));
    ASSERT_CU(grant(0));
    ASSERT_CU(cuCtxCreate(&other_, nullptr, 0, 1));
  }

  void TearDown() override {
    EXPECT_CU(cuCtxDestroy(other_));
    EXPECT_CU(cuMemUnmap(mapped_, kBytes));
    EXPECT_CU(cuMemAddressFree(mapped_, kBytes));
    CudaTest::TearDown();
  }

  [[nodiscard]] CUresult grant(CUdevice device) const {
    const CUmemAccessDesc access{{CU_MEM_LOCATION_TYPE_DEVICE, device}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    return cuMemSetAccess(mapped_, kBytes, &access, 1);
  }

  // What a kernel would find, without the sticky error of trying.
  static bool kernels_reach(CUdeviceptr address) {
    unsigned flags = 0;
    EXPECT_CU(cuPointerGetAttribute(&flags, CU_POINTER_ATTRIBUTE_ACCESS_FLAGS, address));
    return flags != 0;
  }

  static constexpr size_t kBytes = 2 * kMiB;
  CUcontext other_ = nullptr;
  CUdeviceptr native_ = 0;
  CUdeviceptr mapped_ = 0;
};

TEST_F(SimPeers, PeerAccessCoversNativeMemoryOnly) {
  EXPECT_FALSE(kernels_reach(native_));
  ASSERT_CU(cuCtxEnablePeerAccess(context(), 0));
  EXPECT_TRUE(kernels_reach(native_));
  EXPECT_FALSE(kernels_reach(mapped_));
  ASSERT_CU(grant(1));
  ASSERT_CU(Kernels().copy(mapped_, native_, 1));
  EXPECT_CU(cuCtxSynchronize());
}

TEST_F(SimPeers, OnlyPeerCopiesReachAMappingWithoutAccess) {
  ASSERT_CU(cuMemsetD2D16(native_, 8, 0x0102, 1, 2));
  EXPECT_CU_EQ(cuMemcpyDtoD(mapped_, native_, 16), CUDA_ERROR_INVALID_VALUE);
  EXPECT_CU_EQ(cuMemsetD8(mapped_, 1, 16), CUDA_ERROR_INVALID_VALUE);
  ASSERT_CU(cuMemcpyPeer(mapped_, context(), native_, context(), 16));

  ASSERT_CU(grant(1));
  std::array<uint32_t, 2> words{};
  const CUDA_MEMCPY2D rows{.srcMemoryType = CU_MEMORYTYPE_DEVICE,
                           .srcDevice = mapped_,
                           .srcPitch = 8,
                           .dstMemoryType = CU_MEMORYTYPE_HOST,
                           .dstHost = words.data(),
                           .dstPitch = 4,
                           .WidthInBytes = 4,
                           .Height = 2};
  ASSERT_CU(cuMemcpy2D(&rows));
  EXPECT_EQ(words, (std::array<uint32_t, 2>{0x0102, 0x0102}));
}

}  // namespace
}  // namespace hbmshim::test
