// A graph's memory is found before the driver maps it, since a launch that fails keeps what it took.
#include "tests/preload/support/hoard.h"
#include "tests/preload/support/shim_test.h"

namespace hbmshim::test {
namespace {

class GraphDemand : public ShimTest {
 protected:
  // Far more than the pool leaves free.
  static constexpr size_t kNeed = kGiB;

  void begin(Settings settings = {}) {
    settings.insert(settings.end(), {"CUDASIM_DEVICES=4G", "HBMSHIM_POOL=auto"});
    start(settings);
    stream_ = new_stream();
    allocate(1);
    settled_pool();
    ASSERT_LT(driver_free(), kNeed);
  }

  // It allocates kNeed and frees them, `times` in a row.
  static CUgraph new_graph(int times = 1) {
    CUgraph graph = nullptr;
    CUgraphNode last = nullptr;
    MUST(cuGraphCreate(&graph, 0));
    for (int i = 0; i < times; ++i) {
      CUDA_MEM_ALLOC_NODE_PARAMS request{.poolProps = kPoolProperties, .bytesize = kNeed};
      CUgraphNode allocation = nullptr;
      MUST(cuGraphAddMemAllocNode(&allocation, graph, &last, i > 0 ? 1 : 0, &request));
      MUST(cuGraphAddMemFreeNode(&last, graph, &allocation, 1, request.dptr));
    }
    return graph;
  }

  static CUgraphExec new_executable(int times = 1) {
    CUgraphExec executable = nullptr;
    MUST(cuGraphInstantiate(&executable, new_graph(times), 0));
    return executable;
  }

  static size_t reserved() {
    cuuint64_t bytes = 0;
    MUST(cuDeviceGetGraphMemAttribute(0, CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT, &bytes));
    return bytes;
  }

  CUstream stream_ = nullptr;
};

TEST_F(GraphDemand, IsFoundForALaunch) {
  begin();
  EXPECT_CU(cuGraphLaunch(new_executable(), stream_));
  EXPECT_EQ(reserved(), kNeed);
  EXPECT_GT(mapped_bytes(), kGiB);
}

TEST_F(GraphDemand, IsFoundForAnUpload) {
  begin();
  EXPECT_CU(cuGraphUpload(new_executable(), stream_));
  EXPECT_EQ(reserved(), kNeed);
}

TEST_F(GraphDemand, IsFoundForAnInstantiationThatUploads) {
  begin();
  CUgraphExec executable = nullptr;
  CUDA_GRAPH_INSTANTIATE_PARAMS params{.flags = CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD, .hUploadStream = stream_};
  EXPECT_CU(cuGraphInstantiateWithParams(&executable, new_graph(), &params));
  EXPECT_EQ(reserved(), kNeed);
}

TEST_F(GraphDemand, IsFoundWhenTheAllocationsFitOnlyOneAfterTheOther) {
  begin({"HBMSHIM_WAIT=600"});
  EXPECT_CU(cuGraphLaunch(new_executable(8), stream_));
  EXPECT_EQ(reserved(), kNeed);
}

TEST_F(GraphDemand, IsFoundAgainAfterATrim) {
  begin();
  CUgraphExec executable = new_executable();
  ASSERT_CU(cuGraphLaunch(executable, stream_));
  ASSERT_CU(cuDeviceGraphMemTrim(0));
  ASSERT_CU(cuMemFree(allocate(3 * kGiB + 512 * kMiB)));
  ASSERT_LT(driver_free(), kNeed);
  EXPECT_CU(cuGraphLaunch(executable, stream_));
  EXPECT_EQ(reserved(), kNeed);
}

TEST_F(GraphDemand, IsAllFoundAtOnceAfterARefusal) {
  begin();
  cudasim_fail_once("cuGraphLaunch", 2, CUDA_ERROR_OUT_OF_MEMORY);
  CUgraphExec executable = new_executable();
  ASSERT_CU(cuGraphLaunch(executable, stream_));
  ASSERT_LT(driver_free(), kNeed);
  EXPECT_CU(cuGraphLaunch(executable, stream_));
  EXPECT_GE(driver_free(), kNeed);
  EXPECT_EQ(cudasim_calls("cuGraphLaunch"), 3U);
}

TEST_F(GraphDemand, ThatIsMissingLeavesTheRefusalToTheDriver) {
  begin();
  allocate(3 * kGiB + 512 * kMiB);
  EXPECT_CU_EQ(cuGraphLaunch(new_executable(), stream_), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_EQ(cudasim_calls("cuGraphLaunch"), 1U);
}

}  // namespace
}  // namespace hbmshim::test
