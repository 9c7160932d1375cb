// The routes that CUDA 13.1 to 13.5 added.
#include "shim/driver/newer_cuda.h"
#include "tests/preload/support/quota_test.h"

namespace hbmshim::test {
namespace {

constexpr const char* kNewerDriver = "CUDASIM_DRIVER_VERSION=13050";
// The second locality domain of the second device.
constexpr CUmemLocation kDomain{driver::kLocalityDomain, 0x101};

CUresult create_in_domain(size_t bytes) {
  const CUmemAllocationProp properties{.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = kDomain};
  CUmemGenericAllocationHandle handle = 0;
  return cuMemCreate(&handle, bytes, &properties, 0);
}

CUresult take_from_domains_pool(size_t bytes) {
  const CUmemPoolProps properties{.allocType = CU_MEM_ALLOCATION_TYPE_PINNED, .location = kDomain};
  CUmemoryPool pool = nullptr;
  CUdeviceptr block = 0;
  MUST(cuMemPoolCreate(&pool, &properties));
  return cuMemAllocFromPoolAsync(&block, bytes, pool, nullptr);
}

struct DomainRoute {
  const char* name;
  CUresult (*take)(size_t bytes);
};
using LocalityDomain = QuotaWith<DomainRoute>;

TEST_P(LocalityDomain, GetsIdleChunksAndIsBoundByTheLimit) {
  start({kNewerDriver, "CUDASIM_DEVICES=8G,8G"});
  use_device(1);
  MUST(cuMemFree(allocate(1800 * kMiB)));
  EXPECT_CU(GetParam().take(1500 * kMiB));
  EXPECT_CU_EQ(GetParam().take(1500 * kMiB), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_LE(cudasim_card_bytes(1), kLimit);
}

INSTANTIATE_TEST_SUITE_P(, LocalityDomain,
                         testing::Values(DomainRoute{"Physical", create_in_domain},
                                         DomainRoute{"Pool", take_from_domains_pool}),
                         kByName);

using NewerCuda = ShimTest;

TEST_F(NewerCuda, AFreeLeavesARecaptureAlone) {
  start({kNewerDriver});
  const CUdeviceptr block = allocate(4 * kMiB);
  CUstream stream = new_stream();
  CUgraph graph = nullptr;
  ASSERT_CU(cuGraphCreate(&graph, 0));
  ASSERT_CU(cuStreamBeginRecaptureToGraph(stream, CU_STREAM_CAPTURE_MODE_RELAXED, graph, nullptr, nullptr));
  EXPECT_CU(cuMemFree(block));
  EXPECT_CU(cuStreamEndCapture(stream, &graph));
}

TEST_F(NewerCuda, AFreeLeavesACaptureForGraphicsAlone) {
  start({kNewerDriver});
  const CUdeviceptr block = allocate(4 * kMiB);
  CUstream stream = new_stream();
  ASSERT_CU(cuStreamBeginCaptureToCig(stream, nullptr));
  EXPECT_CU(cuMemFree(block));
  EXPECT_CU(cuStreamEndCaptureToCig(stream));
  EXPECT_TRUE(eventually([] { return !in_pool(allocate(2 * kMiB)); })) << "its work will be submitted unseen";
}

TEST_F(NewerCuda, MulticastRefusesAPoolBlockAsItDoesTheDrivers) {
  start({kNewerDriver});
  const size_t chunks = 64 * kMiB;
  EXPECT_CU_EQ(cuMulticastBindAddr_v2(1, 0, 0, allocate(chunks), chunks, 0), CUDA_ERROR_INVALID_VALUE);
}

TEST_F(NewerCuda, LookingUpItsEntriesGivesNoWarning) {
  start({kNewerDriver});
  void* address = nullptr;
  ASSERT_CU(cuGetProcAddress("cuMulticastBindAddr", &address, 13050, 0, nullptr));
  EXPECT_EQ(address, reinterpret_cast<void*>(cuMulticastBindAddr_v2));
  EXPECT_EQ(logged(), 0U);
}

}  // namespace
}  // namespace hbmshim::test
