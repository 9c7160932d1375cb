// A free leaves out its wait or its event exactly when nothing has been submitted since the last one.
#include <dlfcn.h>

#include "tests/preload/support/stream_order.h"

namespace hbmshim::test {
namespace {

using SkippedWait = ShimTestWith<FreeMode>;

TEST_P(SkippedWait, EachKindOfSubmissionBringsItBackOnce) {
  start({GetParam().setting});
  const Kernels kernels;
  const CUdeviceptr word = allocate(4);
  CUstream stream = new_stream();
  CUevent event = nullptr;
  MUST(cuEventCreate(&event, 0));
  await_skipping();
  const std::function<CUresult()> submissions[] = {
      [&] { return kernels.fill(word, 1, 1, stream); },
      [&] { return cuMemsetD32Async(word, 1, 1, CU_STREAM_PER_THREAD); },
      [&] { return cuEventRecord(event, stream); }, [&] { return cuStreamWaitEvent(stream, event, 0); },
      [&] { return on_thread([&] { MUST(kernels.fill(word, 1, 1, stream)); }).get(), CUDA_SUCCESS; }};
  for (const auto& submit : submissions) {
    ASSERT_CU(submit());
    const size_t before = fence_calls();
    for (int turn = 0; turn < 20; ++turn) MUST(cuMemFree(allocate(4096)));
    EXPECT_EQ(fence_calls(), before + 1);
  }
}

TEST_P(SkippedWait, TheProgramsOwnWaitCountsIfItIsForTheWholeContext) {
  start({GetParam().setting, kPendingForGood});
  const CUdeviceptr word = allocate(4);
  await_skipping();
  MUST(cuMemsetD32Async(word, 1, 1, new_stream()));
  MUST(cuCtxSynchronize());
  const size_t before = fence_calls();
  MUST(cuMemFree(allocate(1)));
  EXPECT_EQ(fence_calls(), before);

  MUST(cuMemsetD32Async(word, 1, 1, new_stream()));
  MUST(cuStreamSynchronize(new_stream()));
  MUST(cuMemFree(allocate(1)));
  EXPECT_EQ(fence_calls(), before + 1);
}

TEST_P(SkippedWait, AWaitThatOvertakesACallInFlightCoversNothing) {
  start({GetParam().setting, kPendingForGood});
  const CUdeviceptr block = allocate(4);
  CUstream stream = new_stream();
  await_skipping();
  cudasim_block("cuMemsetD32Async");
  auto memset = on_thread([&] { MUST(cuMemsetD32Async(block, 1, 1, stream)); });
  ASSERT_TRUE(cudasim_wait_until_blocked("cuMemsetD32Async", 10'000));
  MUST(cuCtxSynchronize());
  cudasim_unblock("cuMemsetD32Async");
  memset.get();
  MUST(cuMemFree(block));
  EXPECT_TRUE(cudasim_live().pending_work == 0 || allocate(4) != block);
}

TEST_P(SkippedWait, NotFromTheMomentThatAVideoLibraryIsLoaded) {
  start({GetParam().setting});
  await_skipping();
  ASSERT_NE(dlopen(VIDEO_LIBRARY, RTLD_NOW), nullptr);
  EXPECT_FALSE(skips_its_wait());
  for (int round = 0; round < 3; ++round) let_keeper_run();
  EXPECT_FALSE(skips_its_wait());
}

TEST_P(SkippedWait, AgainAfterAHarmlessLibrary) {
  start({GetParam().setting});
  await_skipping();
  ASSERT_NE(dlopen(SMALL_FRAME_LIBRARY, RTLD_NOW), nullptr);
  EXPECT_TRUE(eventually(skips_its_wait));
}

INSTANTIATE_TEST_SUITE_P(, SkippedWait, testing::ValuesIn(kFreeModes), kByName);

}  // namespace
}  // namespace hbmshim::test
