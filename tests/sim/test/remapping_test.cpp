// Work whose memory is unmapped or replaced under it, and what can be done on a full card.
#include <functional>

#include "tests/sim/cudasim.h"
#include "tests/support/cuda_test.h"
#include "tests/support/kernels.h"

namespace hbmshim::test {
namespace {

// Of four pages in one reservation, the first two are mapped, each with a handle of its own.
class SimRemapping : public CudaTest {
 protected:
  static constexpr size_t kPageSize = 2 * kMiB;
  static constexpr CUmemAccessDesc kAccess{{CU_MEM_LOCATION_TYPE_DEVICE, 0},
                                           CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  static constexpr CUmemAllocationProp kOnCard{.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                               .location = kAccess.location};

  void SetUp() override {
    CudaTest::SetUp();
    ASSERT_CU(cuStreamCreate(&stream_, CU_STREAM_NON_BLOCKING));
    ASSERT_CU(cuMemAddressReserve(&start_, 4 * kPageSize, 0, 0, 0));
    map_new(page(0));
    map_new(page(1));
  }

  [[nodiscard]] CUdeviceptr page(size_t index) const { return start_ + index * kPageSize; }

  static void map_new(CUdeviceptr at, const CUmemAllocationProp& properties = kOnCard) {
    CUmemGenericAllocationHandle handle = 0;
    ASSERT_CU(cuMemCreate(&handle, kPageSize, &properties, 0));
    ASSERT_CU(cuMemMap(at, kPageSize, 0, handle, 0));
    ASSERT_CU(cuMemRelease(handle));
    ASSERT_CU(cuMemSetAccess(at, kPageSize, &kAccess, 1));
  }

  static void replace(CUdeviceptr at) {
    ASSERT_CU(cuMemUnmap(at, kPageSize));
    map_new(at);
  }

  // In a process of its own, as nothing cures the error.
  static void expect_outcome(CUresult expected, const std::function<void()>& steps) {
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    const auto play = [&] {
      steps();
      const CUresult first = cuCtxSynchronize();
      _exit(first == expected && cuCtxSynchronize() == expected && !HasFailure() ? 0 : 1);
    };
    EXPECT_EXIT(play(), testing::ExitedWithCode(0), "");
  }

  CUstream stream_ = nullptr;
  CUdeviceptr start_ = 0;
};

TEST_F(SimRemapping, PendingWorkOfEveryKindFaultsIfItsHandleIsReplaced) {
  const Kernels kernels;
  const CUdeviceptr kept = page(0);
  const CUdeviceptr lost = page(1);
  const std::function<CUresult()> kinds[] = {
      [&] { return cuMemcpyDtoDAsync(lost, kept, 4, stream_); },
      [&] { return cuMemcpyDtoDAsync(kept, lost, 4, stream_); },
      [&] { return cuMemsetD8Async(lost - 1, 1, 2, stream_); },
      [&] { return cuMemsetD2D8Async(kept, kPageSize, 1, 1, 2, stream_); },
      [&] { return kernels.fill(lost - 4, 2, 1, stream_); },
      [&] { return kernels.copy(lost, kept, 1, stream_); },
      [&] { return kernels.copy(kept, lost, 1, stream_); },
      [&] { return kernels.check(lost, 1, 0, kept, stream_); },
      [&] { return kernels.check(kept, 1, 0, lost, stream_); },
      [&] { return kernels.spin(lost, stream_, 1); },
      [&] { return kernels.big_stack(lost, stream_); },
  };
  for (const auto& submit : kinds) {
    SCOPED_TRACE(&submit - kinds);
    expect_outcome(CUDA_ERROR_ILLEGAL_ADDRESS, [&] {
      ASSERT_CU(submit());
      replace(lost);
    });
  }
}

TEST_F(SimRemapping, PendingWorkBesideTheHandleIsUnharmed) {
  expect_outcome(CUDA_SUCCESS, [&] {
    ASSERT_CU(cuMemsetD8Async(page(0), 1, kPageSize, stream_));
    replace(page(1));
    ASSERT_CU(cuMemsetD8Async(page(1), 1, kPageSize, stream_));
  });
}

TEST_F(SimRemapping, PendingWorkOfAnotherContextFaultsToo) {
  expect_outcome(CUDA_ERROR_ILLEGAL_ADDRESS, [&] {
    CUcontext other = nullptr;
    ASSERT_CU(cuCtxCreate(&other, nullptr, 0, 0));
    ASSERT_CU(cuMemsetD8Async(page(0), 1, 1, nullptr));
    ASSERT_CU(cuCtxSetCurrent(context()));
    ASSERT_CU(cuCtxSynchronize());
    replace(page(0));
    ASSERT_CU(cuCtxSetCurrent(other));
  });
}

TEST_F(SimRemapping, AKernelThatIsLaunchedBeforeItsMemoryIsReadyFaults) {
  expect_outcome(CUDA_ERROR_ILLEGAL_ADDRESS, [&] {
    ASSERT_CU(Kernels().fill(page(2) - 4, 2, 1, stream_));
    map_new(page(2));
  });
  expect_outcome(CUDA_ERROR_ILLEGAL_ADDRESS, [&] {
    CUmemGenericAllocationHandle handle = 0;
    ASSERT_CU(cuMemCreate(&handle, kPageSize, &kOnCard, 0));
    ASSERT_CU(cuMemMap(page(2), kPageSize, 0, handle, 0));
    ASSERT_CU(Kernels().fill(page(2), 1, 1, stream_));
    ASSERT_CU(cuMemSetAccess(page(2), kPageSize, &kAccess, 1));
  });
}

TEST_F(SimRemapping, AGraphMindsAReplacementOnlyWhileItIsLaunched) {
  const Kernels kernels;
  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
  ASSERT_CU(cuStreamBeginCapture(stream_, CU_STREAM_CAPTURE_MODE_GLOBAL));
  ASSERT_CU(kernels.fill(page(0), 1, 1, stream_));
  ASSERT_CU(cuStreamEndCapture(stream_, &graph));
  ASSERT_CU(cuGraphInstantiate(&executable, graph, 0));
  expect_outcome(CUDA_SUCCESS, [&] {
    replace(page(0));
    ASSERT_CU(cuGraphLaunch(executable, stream_));
  });
  expect_outcome(CUDA_ERROR_ILLEGAL_ADDRESS, [&] {
    ASSERT_CU(cuGraphLaunch(executable, stream_));
    replace(page(0));
  });
}

TEST_F(SimRemapping, AFullCardRefusesOnlyHandlesAndStreams) {
  size_t free = 0;
  CUdeviceptr filler = 0;
  ASSERT_CU(cuMemGetInfo(&free, nullptr));
  ASSERT_CU(cuMemAlloc(&filler, free));

  CUmemGenericAllocationHandle handle = 0;
  CUstream stream = nullptr;
  EXPECT_CU_EQ(cuMemCreate(&handle, kPageSize, &kOnCard, 0), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_CU_EQ(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), CUDA_ERROR_OUT_OF_MEMORY);

  CUevent event = nullptr;
  CUdeviceptr second = 0;
  ASSERT_CU(cuEventCreate(&event, 0));
  ASSERT_CU(cuCtxRecordEvent(context(), event));
  ASSERT_CU(cuMemAddressReserve(&second, kPageSize, 0, 0, 0));
  ASSERT_CU(cuMemRetainAllocationHandle(&handle, reinterpret_cast<void*>(page(0))));
  ASSERT_CU(cuMemMap(second, kPageSize, 0, handle, 0));
  ASSERT_CU(cuMemSetAccess(second, kPageSize, &kAccess, 1));
  map_new(page(2), {.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = {CU_MEM_LOCATION_TYPE_HOST_NUMA, 0}});

  uint32_t word = 0;
  ASSERT_CU(cuMemsetD32(page(0), 7, 1));
  ASSERT_CU(cuMemcpyDtoDAsync(page(2), second, kPageSize, nullptr));
  ASSERT_CU(cuMemcpyDtoH(&word, page(2), 4));
  EXPECT_EQ(word, 7);
  EXPECT_TRUE(cudasim_is_on_host(page(2)));
}

}  // namespace
}  // namespace hbmshim::test
