// When the simulator runs stream work, which a card leaves to chance.
#include <thread>

#include "tests/sim/cudasim.h"
#include "tests/support/cuda_test.h"
#include "tests/support/kernels.h"

namespace hbmshim::test {
namespace {

class SimWork : public CudaTest {
 protected:
  void SetUp() override {
    CudaTest::SetUp();
    ASSERT_CU(cuStreamCreate(&first_, CU_STREAM_NON_BLOCKING));
    ASSERT_CU(cuStreamCreate(&second_, CU_STREAM_NON_BLOCKING));
    ASSERT_CU(cuEventCreate(&event_, 0));
    ASSERT_CU(cuMemAlloc(&data_, kWords * 4));
  }

  // Reads through the legacy stream, which waits for neither of the two.
  [[nodiscard]] uint32_t word(size_t index = 0) const {
    uint32_t value = 0;
    EXPECT_CU(cuMemcpyDtoH(&value, data_ + index * 4, 4));
    return value;
  }

  static constexpr size_t kWords = kMiB;
  CUstream first_ = nullptr;
  CUstream second_ = nullptr;
  CUevent event_ = nullptr;
  CUdeviceptr data_ = 0;
};

TEST_F(SimWork, RunsOnlyWhatIsWaitedFor) {
  const Kernels kernels;
  ASSERT_CU(kernels.fill(data_, kWords, 5, first_));
  ASSERT_CU(kernels.add(data_ + 4, data_ + 4, 3, 1, first_));
  ASSERT_CU(kernels.check(data_ + 4, kWords - 1, 5, data_, first_));
  ASSERT_CU(cuStreamSynchronize(second_));
  EXPECT_EQ(word(), 0);
  EXPECT_EQ(cudasim_live().pending_work, 3);
  ASSERT_CU(cuStreamSynchronize(first_));
  EXPECT_EQ(word(), 5 + 3);
}

TEST_F(SimWork, EarlierWorkWinsARaceUnlessABarrierOrdersIt) {
  for (const bool barrier : {false, true}) {
    ASSERT_CU(cuMemsetD32Async(data_, 1, 1, first_));
    ASSERT_CU(cuCtxRecordEvent(context(), event_));
    if (barrier) {
      ASSERT_CU(cuCtxWaitEvent(context(), event_));
    }
    ASSERT_CU(cuMemsetD32Async(data_, 2, 1, second_));
    ASSERT_CU(cuCtxSynchronize());
    EXPECT_EQ(word(), barrier ? 2 : 1);
  }
}

TEST_F(SimWork, PollingEnds) {
  ASSERT_CU(cuMemsetD8Async(data_, 1, 3, first_));
  ASSERT_CU(cuEventRecord(event_, first_));
  for (int query = 1; query < 8; ++query) ASSERT_CU_EQ(cuEventQuery(event_), CUDA_ERROR_NOT_READY);
  EXPECT_CU(cuEventQuery(event_));
  EXPECT_EQ(word(), 0x010101);
}

TEST_F(SimWork, FreeThatWaitsForASpinningKernelHoldsUpNoOtherCall) {
  SpinFlag flag;
  ASSERT_CU(Kernels().spin(flag.address(), first_));
  cudasim_reset();
  std::thread freeing([this] { EXPECT_CU(cuMemFree(data_)); });
  while (cudasim_calls("cuMemFree") == 0) std::this_thread::yield();
  CUdeviceptr other = 0;
  EXPECT_CU(cuMemAlloc(&other, 1));
  EXPECT_EQ(cudasim_live().native_blocks, 2);
  flag.release();
  freeing.join();
  EXPECT_FALSE(flag.timed_out());
}

TEST_F(SimWork, SpinningKernelTimesOut) {
  const SpinFlag flag;
  ASSERT_CU(Kernels().spin(flag.address(), first_, 5));
  ASSERT_CU(cuCtxSynchronize());
  EXPECT_TRUE(flag.timed_out());
}

TEST_F(SimWork, CapturedWorkRunsAtEachLaunch) {
  const Kernels kernels;
  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
  ASSERT_CU(cuStreamBeginCapture(first_, CU_STREAM_CAPTURE_MODE_GLOBAL));
  ASSERT_CU(kernels.add(data_, data_, 1, 10, first_));
  ASSERT_CU(cuStreamEndCapture(first_, &graph));
  ASSERT_CU(cuGraphInstantiate(&executable, graph, 0));
  ASSERT_CU(cuGraphLaunch(executable, second_));
  ASSERT_CU(cuGraphLaunch(executable, second_));
  ASSERT_CU(cuCtxSynchronize());
  EXPECT_EQ(word(), 20);
}

TEST_F(SimWork, BigStackNeedsRoom) {
  const Kernels kernels;
  size_t free = 0;
  CUdeviceptr filler = 0;
  ASSERT_CU(cuMemGetInfo(&free, nullptr));
  ASSERT_CU(cuMemAlloc(&filler, free - 64 * kMiB));
  EXPECT_CU_EQ(kernels.big_stack(data_), CUDA_ERROR_OUT_OF_MEMORY);
  ASSERT_CU(cuMemFree(filler));
  EXPECT_CU(kernels.big_stack(data_));
  EXPECT_EQ(word(), Kernels::kBigStackResult);
}

// In a process of its own, as nothing cures the error.
TEST_F(SimWork, IllegalAccessIsSticky) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto spoil = [this] {
    const bool sticky = Kernels().illegal_access(first_) == CUDA_SUCCESS &&
                        cuCtxSynchronize() == CUDA_ERROR_ILLEGAL_ADDRESS &&
                        cuMemFree(data_) == CUDA_ERROR_ILLEGAL_ADDRESS;
    _exit(sticky ? 0 : 1);
  };
  EXPECT_EXIT(spoil(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace hbmshim::test
