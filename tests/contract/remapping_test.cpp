// Other handles behind the same addresses while the GPU is idle, which is what a split is made of.
#include "tests/contract/contract.h"

namespace hbmshim::test {
namespace {

class Remapping : public Contract {
 protected:
  static constexpr size_t kChunk = RawMapping::kChunk;

  // Moves the first chunk of `raw` into a handle for each page, by way of a second mapping of the old handle.
  static void split(const RawMapping& raw) {
    const CUmemAllocationProp properties{.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                         .location = RawMapping::kAccess.location};
    const CUdeviceptr home = raw.address();
    const CUdeviceptr second = home + 4 * kChunk;
    CUmemGenericAllocationHandle handle = 0;
    ASSERT_CU(cuCtxSynchronize());
    ASSERT_CU(cuMemRetainAllocationHandle(&handle, reinterpret_cast<void*>(home)));
    ASSERT_CU(cuMemMap(second, kChunk, 0, handle, 0));
    ASSERT_CU(cuMemSetAccess(second, kChunk, &RawMapping::kAccess, 1));
    ASSERT_CU(cuMemRelease(handle));
    ASSERT_CU(cuMemUnmap(home, kChunk));
    for (CUdeviceptr page = home; page < home + kChunk; page += kPageBytes) {
      ASSERT_CU(cuMemCreate(&handle, kPageBytes, &properties, 0));
      ASSERT_CU(cuMemMap(page, kPageBytes, 0, handle, 0));
      ASSERT_CU(cuMemSetAccess(page, kPageBytes, &RawMapping::kAccess, 1));
      ASSERT_CU(cuMemRelease(handle));
    }
    ASSERT_CU(cuMemcpyDtoDAsync(home, second, kChunk, CU_STREAM_LEGACY));
    ASSERT_CU(cuStreamSynchronize(CU_STREAM_LEGACY));
    ASSERT_CU(cuMemUnmap(second, kChunk));
  }
};

TEST_F(Remapping, ASecondMappingCarriesTheBytesToNewHandles) {
  const RawMapping raw;
  paint(raw.address(), kPageBytes, 3);
  paint(raw.address() + kPageBytes, kPageBytes, 4);
  split(raw);
  EXPECT_TRUE(holds(raw.address(), kPageBytes, 3));
  EXPECT_TRUE(holds(raw.address() + kPageBytes, kPageBytes, 4));
}

TEST_F(Remapping, AnInstantiatedGraphFollowsItsAddresses) {
  const RawMapping raw;
  const CUdeviceptr first = raw.address();
  const CUdeviceptr second = first + kPageBytes;
  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
  ASSERT_CU(cuStreamBeginCapture(stream_, CU_STREAM_CAPTURE_MODE_GLOBAL));
  ASSERT_CU(cuMemsetD8Async(first, 5, 64, stream_));
  ASSERT_CU(kernels().add(first, first, 16, 0x01010101, stream_));
  ASSERT_CU(cuMemcpyDtoDAsync(second, first, 64, stream_));
  ASSERT_CU(cuStreamEndCapture(stream_, &graph));
  ASSERT_CU(cuGraphInstantiate(&executable, graph, 0));
  ASSERT_CU(cuGraphLaunch(executable, stream_));

  split(raw);
  paint(first, kChunk, 0);
  ASSERT_CU(cuGraphLaunch(executable, stream_));
  ASSERT_CU(cuStreamSynchronize(stream_));
  EXPECT_TRUE(holds(second, 64, 6));
  EXPECT_CU(cuGraphExecDestroy(executable));
  EXPECT_CU(cuGraphDestroy(graph));
}

}  // namespace
}  // namespace hbmshim::test
