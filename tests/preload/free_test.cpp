// No two uses of a block overlap, and a free holds up nothing that the driver's would not.
#include <set>
#include <thread>

#include "shim/base/timeouts.h"
#include "tests/preload/support/quota_test.h"

namespace hbmshim::test {
namespace {

using SyncFree = ShimTest;
using OrderedFree = ShimTest;
using AsyncFree = ShimTest;
using EitherFree = ShimTestWith<FreeMode>;

constexpr const char* kOrdered = "HBMSHIM_FREE=ordered";
// Work then stays pending however often the library asks about it.
constexpr const char* kNoProgress = "CUDASIM_QUERY_PROGRESS=0";
// Two of these do not fit on the card, so the second has the first one's memory.
constexpr size_t kMostOfTheCard = 600 * kMiB;

// The simulator runs the stream that was used last first. So unless the free protects the block, the write of
// its first user lands on top of the second's.
TEST_P(EitherFree, TheNextUserNeverSeesALateWrite) {
  start({GetParam().setting});
  const Kernels kernels;
  const CUdeviceptr source = allocate(4);
  write_word(source, 1);
  const std::function<CUresult(CUdeviceptr)> first_uses[] = {
      [&](CUdeviceptr block) { return kernels.fill(block, 1, 1, new_stream()); },
      [&](CUdeviceptr block) { return kernels.fill(block, 1, 1, CU_STREAM_PER_THREAD); },
      [&](CUdeviceptr block) { return cuMemsetD32Async(block, 1, 1, nullptr); },
      [&](CUdeviceptr block) { return cuMemcpyDtoDAsync(block, source, 4, new_stream()); }};
  const CUdeviceptr block = allocate(kMostOfTheCard);
  for (const auto& first_use : first_uses) {
    ASSERT_CU(first_use(block));
    ASSERT_CU(cuMemFree(block));
    ASSERT_EQ(allocate(kMostOfTheCard), block);
    ASSERT_CU(kernels.fill(block, 1, 2, new_stream()));
    ASSERT_CU(cuCtxSynchronize());
    EXPECT_EQ(read_word(block), 2U);
  }
}

TEST_P(EitherFree, CoversTheOwnerWhicheverContextIsCurrent) {
  CUcontext owner = start({GetParam().setting});
  CUcontext other = nullptr;
  ASSERT_CU(cuCtxCreate(&other, nullptr, 0, 0));
  for (CUcontext current : {other, CUcontext{}}) {
    ASSERT_CU(cuCtxSetCurrent(owner));
    const CUdeviceptr block = allocate(kMostOfTheCard);
    ASSERT_CU(cuMemsetD32Async(block, 1, 1, new_stream()));
    ASSERT_CU(cuCtxPopCurrent(nullptr));
    ASSERT_CU(cuCtxSetCurrent(current));
    ASSERT_CU(cuMemFree(block));
    CUcontext afterwards = nullptr;
    ASSERT_CU(cuCtxGetCurrent(&afterwards));
    EXPECT_EQ(afterwards, current);

    ASSERT_CU(cuCtxSetCurrent(other));
    const CUdeviceptr next = allocate(kMostOfTheCard);
    EXPECT_EQ(cudasim_live().pending_work, 0U);
    ASSERT_CU(cuMemFree(next));
  }
}

TEST_P(EitherFree, AFailedWaitNeverReleasesTheBlock) {
  start({GetParam().setting});
  const CUdeviceptr block = allocate(kMostOfTheCard);
  ASSERT_CU(cuMemsetD32Async(block, 1, 1, new_stream()));
  for (const char* wait : {"cuCtxSynchronize", "cuCtxRecordEvent"}) {
    cudasim_fail_from(wait, 1, CUDA_ERROR_LAUNCH_FAILED);
  }
  EXPECT_CU_EQ(cuMemFree(block), CUDA_ERROR_LAUNCH_FAILED);
  cudasim_reset();
  EXPECT_CU_EQ(try_allocate(kMostOfTheCard), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_CU(cuMemFree(block));
  EXPECT_CU(try_allocate(kMostOfTheCard));
}

TEST_P(EitherFree, NeverDestroysACaptureOnAnotherThread) {
  start({GetParam().setting});
  const CUdeviceptr target = allocate(4);
  std::vector<CUdeviceptr> blocks(150);
  for (CUdeviceptr& block : blocks) block = allocate(1000);
  // Widens the gap between a free's look at the captures and its wait.
  for (const char* wait : {"cuCtxSynchronize", "cuCtxRecordEvent"}) cudasim_delay(wait, 1);
  const auto pause = [] { std::this_thread::sleep_for(std::chrono::microseconds(500)); };

  auto frees = on_thread([&] {
    for (const CUdeviceptr block : blocks) {
      MUST(cuMemFree(block));
      pause();
    }
  });
  CUstream stream = new_stream();
  for (bool relaxed = false; !is_done(frees); relaxed = !relaxed) {
    CUgraph graph = nullptr;
    ASSERT_CU(cuStreamBeginCapture(
        stream, relaxed ? CU_STREAM_CAPTURE_MODE_RELAXED : CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
    ASSERT_CU(cuMemsetD32Async(target, 1, 1, stream));
    for (int i = 0; i < 3; ++i) pause();
    ASSERT_CU(cuStreamEndCapture(stream, &graph));
    pause();
  }
  frees.get();
}

TEST_F(ShimTest, AnOrderedFreeThatIsHeldUpForLongDestroysNoCapture) {
  start({"HBMSHIM_FREE=ordered"});
  const CUdeviceptr block = allocate(1000);
  CUstream stream = new_stream();
  cudasim_block("cuCtxRecordEvent");
  auto frees = on_thread([&] { MUST(cuMemFree(block)); });
  ASSERT_TRUE(cudasim_wait_until_blocked("cuCtxRecordEvent", 20'000));

  auto begins = on_thread([&] { MUST(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED)); });
  begins.wait_for(
      std::chrono::milliseconds(1300));  // longer than it would give a free that waits for the GPU
  cudasim_unblock("cuCtxRecordEvent");
  frees.get();
  begins.get();
  CUgraph graph = nullptr;
  EXPECT_CU(cuStreamEndCapture(stream, &graph));
}

TEST_P(EitherFree, ThePoolServesAgainHoweverACaptureEnds) {
  start({GetParam().setting});
  const auto begin = [](CUstream stream) {
    MUST(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
    return stream;
  };
  CUgraph graph = nullptr;
  ASSERT_CU(cuStreamEndCapture(begin(new_stream()), &graph));
  EXPECT_TRUE(in_pool(allocate(1)));

  CUstream invalidated = begin(new_stream());
  EXPECT_CU_EQ(try_allocate(1), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  EXPECT_CU_EQ(cuStreamEndCapture(invalidated, &graph), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  EXPECT_TRUE(in_pool(allocate(1)));

  ASSERT_CU(cuStreamDestroy(begin(new_stream())));
  EXPECT_TRUE(in_pool(allocate(1)));

  begin(new_stream());
  ASSERT_CU(cuDevicePrimaryCtxReset(0));
  use_device(0);
  EXPECT_TRUE(in_pool(allocate(1)));
}

INSTANTIATE_TEST_SUITE_P(, EitherFree, testing::ValuesIn(kFreeModes), kByName);

TEST_F(SyncFree, AnotherThreadAllocatesQueriesAndEndsTheKernel) {
  start();
  const CUdeviceptr block = allocate(kMiB);
  SpinFlag flag;
  ASSERT_CU(Kernels().spin(flag.address(), new_stream()));
  auto waiting = on_thread([&] { MUST(cuMemFree(block)); });
  ASSERT_TRUE(eventually([] { return cudasim_calls("cuCtxSynchronize") > 0; }));

  for (const size_t bytes : {kMiB, 64 * kMiB}) {
    const CUdeviceptr other = allocate(bytes);
    EXPECT_NE(other, block);
    EXPECT_CU(cuMemGetAddressRange(nullptr, nullptr, other));
    EXPECT_GT(reported_free(), 0U);
  }
  EXPECT_FALSE(is_done(waiting));
  flag.release();
  waiting.get();
  EXPECT_FALSE(flag.timed_out());
}

TEST_F(OrderedFree, ReturnsWithWorkPendingAndHoldsTheBlockUntilItIsDone) {
  start({kOrdered, kNoProgress, "HBMSHIM_POOL=64M"});
  const CUdeviceptr block = allocate(kMostOfTheCard);
  ASSERT_CU(cuMemsetD32Async(block, 1, 1, new_stream()));
  ASSERT_CU(cuMemFree(block));
  EXPECT_CU_EQ(cuMemFree(block), CUDA_ERROR_INVALID_VALUE);

  const CUdeviceptr other = allocate(256 * kMiB);
  let_keeper_run();
  EXPECT_GT(cudasim_live().pending_work, 0U);
  EXPECT_TRUE(other >= block + kMostOfTheCard || other + 256 * kMiB <= block);
  EXPECT_TRUE(in_pool(block)) << "the pending write needs its memory";

  ASSERT_CU(cuCtxSynchronize());
  EXPECT_TRUE(in_pool(allocate(kMostOfTheCard)));
}

TEST_F(OrderedFree, AnAllocationWaitsForLongOnlyWhenMemoryIsShort) {
  start({kOrdered});
  const CUdeviceptr block = allocate(kMostOfTheCard);
  SpinFlag flag;
  ASSERT_CU(Kernels().spin(flag.address(), new_stream()));
  ASSERT_CU(cuMemFree(block));

  auto short_of_memory = on_thread([] { allocate(kMostOfTheCard); });
  ASSERT_TRUE(eventually([] { return cudasim_calls("cuEventQuery") > 100; }));
  ASSERT_CU(cuMemFree(allocate(64 * kMiB)));
  EXPECT_FALSE(is_done(short_of_memory));
  flag.release();
  short_of_memory.get();
  EXPECT_FALSE(flag.timed_out());
}

// Left to run ahead of this slow GPU, the loop would fill the card.
TEST_F(OrderedFree, ThePoolDoesNotGrowWithTheHostsLead) {
  start({kOrdered, "CUDASIM_DEVICES=4G", "CUDASIM_QUERY_PROGRESS=24"});
  CUstream stream = new_stream();
  size_t allowed = 1536 * kMiB;
  for (int step = 0; step < 100; ++step) {
    const size_t peak = cudasim_card_peak(0);
    const auto began = Clock::now();
    const CUdeviceptr block = allocate(64 * kMiB);
    // The simulated GPU moves only when it is asked. A thread that gets no processor so finds it stalled,
    // and the pool rightly grows until it moves again.
    if (Clock::now() - began >= timeouts::kBacklog.timeout) {
      allowed += cudasim_card_peak(0) - peak;
      ASSERT_CU(cuCtxSynchronize());
    }
    ASSERT_CU(cuMemsetD32Async(block, 1, 1, stream));
    ASSERT_CU(cuMemFree(block));
  }
  EXPECT_LT(cudasim_card_peak(0), allowed);
}

TEST_F(OrderedFree, ThePoolGrowsPastAKernelThatSpins) {
  start({kOrdered, "CUDASIM_DEVICES=4G"});
  SpinFlag flag;
  ASSERT_CU(Kernels().spin(flag.address(), new_stream()));
  const auto take_and_free = [](int count) {
    std::set<CUdeviceptr> blocks;
    for (int step = 0; step < count; ++step) {
      const CUdeviceptr block = allocate(64 * kMiB);
      EXPECT_TRUE(blocks.insert(block).second) << "the kernel may still use this block";
      MUST(cuMemFree(block));
    }
  };
  take_and_free(10);

  // Each allocation that waited again would poll some hundreds of times. The keeper asks once a round.
  const auto queries = [] { return cudasim_calls("cuEventQuery") - cudasim_calls("cuMemGetInfo_v2"); };
  const auto before = queries();
  take_and_free(20);
  EXPECT_LT(static_cast<int64_t>(queries() - before), 100);
  flag.release();
  ASSERT_CU(cuCtxSynchronize());
  EXPECT_FALSE(flag.timed_out());
}

// Frees that overlap share an event, which must cover the work of each.
TEST_F(OrderedFree, NoThreadSeesALateWriteOfAnother) {
  start({kOrdered, "CUDASIM_QUERY_PROGRESS=2"});
  std::vector<std::future<void>> threads;
  for (uint32_t mark = 1; mark <= 6; ++mark) {
    threads.push_back(on_thread([mark] {
      CUstream late = new_stream();
      CUstream prompt = new_stream();
      for (int step = 0; step < 200; ++step) {
        const CUdeviceptr block = allocate(4096);
        MUST(cuMemsetD32Async(block, mark, 1, prompt));
        MUST(cuStreamSynchronize(prompt));
        if (step % 8 == 0) {
          MUST(cuCtxSynchronize());
          ASSERT_EQ(read_word(block), mark);
        }
        MUST(cuMemsetD32Async(block, 0, 1, late));
        MUST(cuMemFree(block));
      }
    }));
  }
  for (auto& thread : threads) thread.get();
}

TEST_F(OrderedFree, DoesNotWaitForAKernelLaunchedAfterTheFree) {
  start({kOrdered});
  const CUdeviceptr block = allocate(kMostOfTheCard);
  const CUdeviceptr later = allocate(kMiB);
  SpinFlag flag;
  ASSERT_CU(cuMemsetD32Async(block, 1, 1, new_stream()));
  ASSERT_CU(cuMemFree(block));
  ASSERT_CU(Kernels().spin(flag.address(), new_stream()));
  ASSERT_CU(cuMemFree(later));
  EXPECT_CU(try_allocate(kMostOfTheCard));
  flag.release();
  ASSERT_CU(cuCtxSynchronize());
  EXPECT_FALSE(flag.timed_out());
}

TEST_F(OrderedFree, AFailingEventNeverReleasesTheBlock) {
  start({kOrdered});
  const CUdeviceptr block = allocate(kMostOfTheCard);
  ASSERT_CU(cuMemsetD32Async(block, 1, 1, new_stream()));
  cudasim_fail_from("cuEventQuery", 1, CUDA_ERROR_LAUNCH_FAILED);
  ASSERT_CU(cuMemFree(block));
  EXPECT_NE(try_allocate(kMostOfTheCard), CUDA_SUCCESS);
  EXPECT_TRUE(in_pool(block));
}

TEST_F(AsyncFree, NeverBlocksAndHoldsTheBlockForItsOwnStream) {
  start();
  const CUdeviceptr stuck = allocate(200 * kMiB);
  const CUdeviceptr block = allocate(kMostOfTheCard);
  SpinFlag flag;
  CUstream spinning = new_stream();
  CUstream stream = new_stream();
  ASSERT_CU(Kernels().spin(flag.address(), spinning));
  ASSERT_CU(cuMemFreeAsync(stuck, spinning));
  ASSERT_CU(cuMemsetD32Async(block, 1, 1, stream));
  ASSERT_CU(cuMemFreeAsync(block, stream));

  EXPECT_EQ(allocate(kMostOfTheCard), block);
  EXPECT_EQ(read_word(block), 1U) << "the block came back before its stream's work was done";
  const CUdeviceptr other = allocate(64 * kMiB);
  EXPECT_TRUE(other < stuck || other >= stuck + 200 * kMiB);
  flag.release();
  EXPECT_CU(try_allocate(200 * kMiB));
  EXPECT_FALSE(flag.timed_out());
}

TEST_F(AsyncFree, OneThatIsHeldUpInTheDriverHoldsUpNoMissAndNotTheKeeper) {
  start({kNoProgress});
  const CUdeviceptr earlier = allocate(4 * kMiB);
  const CUdeviceptr block = allocate(4 * kMiB);
  CUstream stream = new_stream();
  ASSERT_CU(cuMemsetD32Async(earlier, 1, 1, stream));
  ASSERT_CU(cuMemFreeAsync(earlier, stream));  // so that a miss has an event to look at

  cudasim_block("cuEventRecord");
  auto frees = on_thread([&] { MUST(cuMemFreeAsync(block, stream)); });
  EXPECT_TRUE(cudasim_wait_until_blocked("cuEventRecord", 20'000));
  auto misses = on_thread([] {
    EXPECT_TRUE(in_pool(allocate(kMostOfTheCard)));
    let_keeper_run();
  });
  EXPECT_TRUE(is_done(misses, kDeadline));
  cudasim_unblock("cuEventRecord");
  frees.get();
  misses.get();
}

TEST_F(AsyncFree, IsWaitedForWhenItsSmallBlocksWouldLeaveWholePages) {
  start({"CUDASIM_DEVICES=512M", "CUDASIM_QUERY_PROGRESS=2000"});
  std::vector<CUdeviceptr> blocks(400);
  for (CUdeviceptr& block : blocks) block = allocate(kMiB);
  for (size_t i = 0; i < blocks.size(); i += 2) ASSERT_CU(cuMemFree(blocks[i]));
  CUstream stream = new_stream();
  ASSERT_CU(cuMemsetD32Async(blocks[1], 1, 1, stream));
  for (size_t i = 1; i < blocks.size(); i += 2) ASSERT_CU(cuMemFreeAsync(blocks[i], stream));
  EXPECT_CU(try_allocate(380 * kMiB));
}

TEST_F(AsyncFree, OfASpilledBlockIsWaitedForUnderALimit) {
  start({"CUDASIM_DEVICES=2G", "HBMSHIM_LIMIT=512M", "HBMSHIM_SPILL=128M", "CUDASIM_QUERY_PROGRESS=50"});
  const CUdeviceptr block = allocate(480 * kMiB);
  CUstream stream = new_stream();
  ASSERT_CU(cuMemsetD32Async(block, 1, 1, stream));
  ASSERT_CU(cuMemFreeAsync(block, stream));
  EXPECT_CU(try_allocate(480 * kMiB));
}

// With 500 MiB in use, a request for 600 MiB fits the card or the limit, but not the rest of it.
class FreeThatCannotHelp : public ShimTestWith<Variant> {
 protected:
  void expect_refusal_before_the_kernel_ends(const char* mode, CUresult (*free)(CUdeviceptr, CUstream)) {
    set({mode});
    start(GetParam().settings);
    allocate(500 * kMiB);
    const CUdeviceptr block = allocate(16 * kMiB);
    SpinFlag flag;
    CUstream stream = new_stream();
    ASSERT_CU(Kernels().spin(flag.address(), stream));
    ASSERT_CU(free(block, stream));

    auto request = on_thread([&] {
      CUdeviceptr address = 0;
      EXPECT_CU_EQ(try_allocate(kMostOfTheCard), CUDA_ERROR_OUT_OF_MEMORY);
      EXPECT_CU_EQ(cuMemAllocAsync(&address, kMostOfTheCard, new_stream()), CUDA_ERROR_OUT_OF_MEMORY);
    });
    EXPECT_TRUE(is_done(request, kDeadline));
    EXPECT_CU_EQ(cuStreamQuery(stream), CUDA_ERROR_NOT_READY);
    flag.release();
    request.get();
    EXPECT_FALSE(flag.timed_out());
  }
};

TEST_P(FreeThatCannotHelp, InAStreamIsNotWaitedFor) {
  expect_refusal_before_the_kernel_ends("HBMSHIM_FREE=sync", cuMemFreeAsync);
}

TEST_P(FreeThatCannotHelp, OrderedIsNotWaitedFor) {
  expect_refusal_before_the_kernel_ends(kOrdered,
                                        [](CUdeviceptr block, CUstream) { return cuMemFree(block); });
}

INSTANTIATE_TEST_SUITE_P(, FreeThatCannotHelp,
                         testing::Values(Variant{"Card", {}}, Variant{"Spill", {"HBMSHIM_SPILL=32M"}},
                                         Variant{"Limit", {"CUDASIM_DEVICES=2G", "HBMSHIM_LIMIT=1G"}},
                                         Variant{"LimitAndSpill",
                                                 {"CUDASIM_DEVICES=2G", "HBMSHIM_LIMIT=1G",
                                                  "HBMSHIM_SPILL=32M"}}),
                         kByName);

void expect_served_after(CUstream stream, size_t bytes) {
  auto request = on_thread([=] { EXPECT_CU(try_allocate(bytes)); });
  EXPECT_FALSE(is_done(request, std::chrono::seconds(1)));
  EXPECT_CU(cuStreamSynchronize(stream));
  request.get();
}

TEST_F(AsyncFree, IsWaitedForWhenItHelpsOnlyTogetherWithTheDriversPool) {
  start({"HBMSHIM_ASYNC=driver", kNoProgress});
  const CUdeviceptr block = allocate(200 * kMiB);
  CUstream stream = new_stream();
  CUdeviceptr drivers = 0;
  ASSERT_CU(cuMemAllocAsync(&drivers, 500 * kMiB, stream));
  ASSERT_CU(cuMemsetD32Async(block, 1, 1, stream));
  ASSERT_CU(cuMemFreeAsync(drivers, stream));
  ASSERT_CU(cuMemFreeAsync(block, stream));
  expect_served_after(stream, 800 * kMiB);
}

// Nothing may move, or the keeper would race the request for the hole.
TEST_F(AsyncFree, IsWaitedForAboveALoweredLimitIfItsHoleIsEnough) {
  start({"CUDASIM_DEVICES=4G", "HBMSHIM_LIMIT=3G", "HBMSHIM_GROUP=team", "HBMSHIM_POOL=auto",
         "HBMSHIM_MOVE=0", kNoProgress});
  allocate(1536 * kMiB);
  const CUdeviceptr block = allocate(2 * kMiB);
  ASSERT_EQ(allocate(2 * kMiB), block + 2 * kMiB);  // so that its chunk does not become idle
  output_of({COMMAND, "limit", "team", "1G"}, {kWithoutShim});
  let_keeper_run();
  for (CUdeviceptr filler = 0; cuMemAlloc(&filler, 2 * kMiB) == CUDA_SUCCESS;) {
  }
  CUstream stream = new_stream();
  ASSERT_CU(cuMemsetD32Async(block, 1, 1, stream));
  ASSERT_CU(cuMemFreeAsync(block, stream));
  expect_served_after(stream, 2 * kMiB);
}

// The driver refuses at once, so the kernel may be waiting for that.
TEST_F(AsyncFree, ThatCouldHelpIsNotWaitedForForever) {
  start({kNoProgress});
  const CUdeviceptr block = allocate(kMostOfTheCard);
  CUstream stream = new_stream();
  ASSERT_CU(cuMemsetD32Async(block, 1, 1, stream));
  ASSERT_CU(cuMemFreeAsync(block, stream));

  EXPECT_CU_EQ(try_allocate(kMostOfTheCard), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_EQ(logged("the work in its stream has not ended"), 1U);
  ASSERT_CU(cuStreamSynchronize(stream));
  EXPECT_CU(try_allocate(kMostOfTheCard));
}

// Builds with assertions check the order of the locks that this takes.
TEST_F(AsyncFree, ReleasesAnExportedBlock) {
  start();
  const CUdeviceptr block = allocate(kMostOfTheCard);
  CUipcMemHandle handle{};
  ASSERT_CU(cuIpcGetMemHandle(&handle, block));
  ASSERT_CU(cuMemFreeAsync(block, new_stream()));
  EXPECT_EQ(allocate(kMostOfTheCard), block);
}

TEST_F(AsyncFree, FollowsAStreamOfAnotherContext) {
  start();
  const CUdeviceptr block = allocate(kMostOfTheCard);
  CUcontext other = nullptr;
  ASSERT_CU(cuCtxCreate(&other, nullptr, 0, 0));
  CUstream stream = new_stream();
  ASSERT_CU(Kernels().fill(block, 1, 1, stream));
  ASSERT_CU(cuMemFreeAsync(block, stream));
  EXPECT_EQ(allocate(kMostOfTheCard), block);
  EXPECT_EQ(read_word(block), 1U);
}

}  // namespace
}  // namespace hbmshim::test
