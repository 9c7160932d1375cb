// Who may have a block after cuMemFreeAsync, when, and at what cost in driver calls.
#include <random>

#include "tests/preload/support/c_api.h"
#include "tests/preload/support/stream_order.h"

namespace hbmshim::test {
namespace {

using StreamOrder = ShimTest;

// Two of these do not fit on the card.
constexpr size_t kTooLargeForTwo = 600 * kMiB;

CUstream new_blocking_stream() {
  CUstream stream = nullptr;
  MUST(cuStreamCreate(&stream, CU_STREAM_DEFAULT));
  return stream;
}

TEST_F(StreamOrder, AStreamReusesItsBlockWithoutTheDriver) {
  start({kPendingForGood});
  await_skipping();
  for (CUstream stream : {new_stream(), CU_STREAM_LEGACY, CU_STREAM_PER_THREAD}) {
    for (const size_t bytes : {size_t{1}, 3 * kMiB + 1, 200 * kMiB}) {
      const CUdeviceptr block = allocate_on(stream, bytes);
      ASSERT_TRUE(in_pool(block));
      MUST(cuMemFreeAsync(block, stream));
      cudasim_reset();
      for (int turn = 0; turn < 10; ++turn) {
        ASSERT_EQ(allocate_on(stream, bytes), block);
        MUST(cuMemsetD8Async(block, 1, 1, stream));
        MUST(cuMemFreeAsync(block, stream));
      }
      EXPECT_EQ(fence_calls() + cudasim_calls("cuMemAllocAsync") + cudasim_calls("cuMemFreeAsync"), 0U);
    }
    MUST(cuCtxSynchronize());
  }
}

TEST_F(StreamOrder, BlocksArePackedToTheGrain) {
  start();
  CUstream stream = new_stream();
  for (int count = 0; count < 200; ++count) allocate_on(stream, 2 * kMiB + 512);
  EXPECT_EQ(stats_of().live_bytes, 200 * (2 * kMiB + 512));
  EXPECT_LE(mapped_bytes(), 406 * kMiB);
}

TEST_F(StreamOrder, TheSettingLeavesThemToTheDriver) {
  start({"HBMSHIM_ASYNC=driver"});
  EXPECT_FALSE(in_pool(allocate_on(new_stream(), kMiB)));
}

TEST_F(StreamOrder, ZeroClearsThemInStreamOrder) {
  start({"HBMSHIM_ZERO=1"});
  CUstream stream = new_stream();
  const CUdeviceptr block = allocate_on(stream, 4);
  MUST(cuMemsetD32Async(block, 7, 1, stream));
  MUST(cuMemFreeAsync(block, stream));
  ASSERT_EQ(allocate_on(stream, 4), block);
  MUST(cuStreamSynchronize(stream));
  EXPECT_EQ(read_word(block), 0U);
}

TEST_F(StreamOrder, ZeroNeverReachesTheNextOwnerOfAnUnusedBlock) {
  start({"HBMSHIM_ZERO=1", kPendingForGood});
  allocate(1);
  let_keeper_run();
  MUST(cuMemFree(allocate_on(new_stream(), 2 * kMiB)));
  CUstream stream = new_stream();
  const CUdeviceptr block = allocate_on(stream, 2 * kMiB);
  MUST(cuMemsetD32Async(block, 7, 1, stream));
  MUST(cuCtxSynchronize());
  EXPECT_EQ(read_word(block), 7U);
}

TEST_F(StreamOrder, TheStreamThatFreesABlockHasItAtOnce) {
  start({kPendingForGood});
  CUstream second = new_stream();
  MUST(cuMemFreeAsync(allocate_on(second, 1), second));
  const CUdeviceptr block = allocate_on(new_stream(), 20 * kMiB);
  MUST(cuMemsetD8Async(block, 1, 1, second));
  cudasim_reset();
  MUST(cuMemFreeAsync(block, second));
  EXPECT_LT(block - allocate_on(second, 20 * kMiB), 2 * kMiB + 1);
  EXPECT_EQ(fence_calls(), 0U);
}

TEST_F(StreamOrder, AStreamThatOnlyFreesDoesNotHoard) {
  start({"HBMSHIM_POOL=800M", "CUDASIM_QUERY_PROGRESS=1"});
  never_release();
  CUstream producer = new_stream();
  CUstream consumer = new_stream();
  allocate_on(producer, kMiB);
  settled_pool();
  for (int turn = 0; turn < 2000; ++turn) {
    const CUdeviceptr block = allocate_on(producer, kMiB);
    const hbmshim_stats stats = stats_of();
    ASSERT_LT(stats.mapped_bytes - stats.idle_bytes, 100 * kMiB) << turn;
    MUST(cuMemsetD8Async(block, 1, 1, consumer));
    MUST(cuMemFreeAsync(block, consumer));
  }
}

// The simulator runs the stream that was used last first. So unless the two are ordered, the old write lands
// on top of the new.
TEST_F(StreamOrder, WhenMemoryIsShortAnotherStreamWaitsOnTheGpu) {
  start({kPendingForGood});
  await_skipping();
  CUstream old_user = new_stream();
  CUstream new_user = new_stream();
  const CUdeviceptr block = allocate_on(old_user, kTooLargeForTwo);
  MUST(cuMemsetD32Async(block + kTooLargeForTwo / 2, 1, 1, old_user));
  MUST(cuMemFreeAsync(block, old_user));
  ASSERT_LT(block - allocate_on(new_user, kTooLargeForTwo), 2 * kMiB);
  EXPECT_CU_EQ(cuStreamQuery(old_user), CUDA_ERROR_NOT_READY);
  MUST(cuMemsetD32Async(block + kTooLargeForTwo / 2, 2, 1, new_user));
  MUST(cuCtxSynchronize());
  EXPECT_EQ(read_word(block + kTooLargeForTwo / 2), 2U);
}

TEST_F(StreamOrder, AKernelThatSpinsAfterALargeFreeHoldsNothingUp) {
  start();
  const Kernels kernels;
  for (CUstream stream : {new_stream(), CU_STREAM_PER_THREAD}) {
    SpinFlag flag;
    const CUdeviceptr block = allocate_on(stream, kTooLargeForTwo);
    MUST(kernels.fill(block, 1, 1, stream));
    MUST(cuMemFreeAsync(block, stream));
    MUST(kernels.spin(flag.address(), stream));
    CUdeviceptr next = 0;
    on_thread([&] { next = allocate(kTooLargeForTwo); }).get();
    flag.release();
    MUST(cuMemFree(next));
    EXPECT_FALSE(flag.timed_out());
  }
}

TEST_F(StreamOrder, FencedMemoryStaysWithItsStreamAndLaterFreesDoNotHoldItUp) {
  start();
  const Kernels kernels;
  CUstream stream = new_stream();
  const CUdeviceptr late = allocate_on(stream, 100 * kMiB);
  const CUdeviceptr block = allocate_on(stream, 800 * kMiB);
  MUST(kernels.fill(block, 1, 1, stream));
  MUST(cuMemFreeAsync(block, stream));
  SpinFlag flag;
  MUST(kernels.spin(flag.address(), stream));

  // One from each end of it, and enough for a second fence.
  const CUdeviceptr reused[] = {allocate_on(stream, 4 * kMiB), allocate_on(stream, 512), late};
  EXPECT_LT(reused[0] - block, 800 * kMiB);
  for (const CUdeviceptr each : reused) {
    MUST(cuMemsetD8Async(each, 1, 1, stream));
    MUST(cuMemFreeAsync(each, stream));
  }
  MUST(kernels.fill(allocate_on(stream, 4), 1, 1, stream));

  CUdeviceptr next = 0;
  on_thread([&] { next = allocate(kTooLargeForTwo); }).get();
  for (const CUdeviceptr each : reused) EXPECT_GE(each - next, kTooLargeForTwo);
  flag.release();
  MUST(cuCtxSynchronize());
  EXPECT_FALSE(flag.timed_out());
}

TEST_F(StreamOrder, NoKernelOvertakesAFenceThatAnotherThreadIsRecording) {
  start();
  const Kernels kernels;
  CUstream stream = new_stream();
  CUstream other = new_stream();
  const CUdeviceptr word = allocate(4);
  const CUdeviceptr block = allocate_on(stream, 800 * kMiB);
  MUST(kernels.fill(block, 1, 1, stream));
  MUST(cuMemFreeAsync(block, stream));
  cudasim_block("cuEventRecord");
  auto recorder = on_thread([&] { MUST(cuMemsetD8Async(word, 1, 1, other)); });
  ASSERT_TRUE(cudasim_wait_until_blocked("cuEventRecord", 20'000));
  SpinFlag flag;
  auto launcher = on_thread([&] { MUST(kernels.spin(flag.address(), stream)); });
  EXPECT_EQ(launcher.wait_for(std::chrono::milliseconds(100)), std::future_status::timeout);
  MUST(cuMemsetD8Async(word, 1, 1, other));  // other streams are not held up
  cudasim_unblock("cuEventRecord");
  recorder.get();
  launcher.get();

  on_thread([&] { allocate(kTooLargeForTwo); }).get();
  flag.release();
  MUST(cuCtxSynchronize());
  EXPECT_FALSE(flag.timed_out());
}

TEST_F(StreamOrder, AStreamGetsBackABlockThatLiesBehindTwoOfItsFences) {
  start({"HBMSHIM_POOL=grow"});
  const Kernels kernels;
  CUstream stream = new_stream();
  const size_t bytes = kTooLargeForTwo + kMiB / 2;
  const CUdeviceptr block = allocate_on(stream, bytes);
  const CUdeviceptr neighbour = allocate_on(stream, 512);
  ASSERT_EQ(neighbour / (2 * kMiB), (block + bytes) / (2 * kMiB));
  SpinFlag flag;
  MUST(kernels.spin(flag.address(), stream));
  MUST(cuMemFreeAsync(block, stream));
  MUST(kernels.fill(neighbour, 1, 1, stream));
  MUST(cuMemFreeAsync(neighbour, stream));
  allocate(100 * kMiB);  // growth recalls the cache

  EXPECT_EQ(allocate_on(stream, bytes), block);
  flag.release();
  MUST(cuCtxSynchronize());
  EXPECT_FALSE(flag.timed_out());
}

TEST_F(StreamOrder, GrowthRemapsFencedMemoryOnlyOnceItsFenceHasPassed) {
  start({"HBMSHIM_POOL=grow"});
  const Kernels kernels;
  CUstream stream = new_stream();
  const CUdeviceptr block = allocate_on(stream, 100 * kMiB);
  const CUdeviceptr live = allocate_on(stream, 2 * kMiB);
  SpinFlag before;
  SpinFlag after;
  MUST(kernels.spin(before.address(), stream));
  MUST(kernels.fill(block, 1, 1, stream));
  MUST(cuMemFreeAsync(block, stream));
  MUST(kernels.fill(live, 1, 1, stream));
  allocate_on(stream, 150 * kMiB);
  EXPECT_EQ(mapped_bytes(), 252 * kMiB);

  before.release();
  MUST(cuStreamSynchronize(stream));
  MUST(kernels.spin(after.address(), stream));
  MUST(cuMemFreeAsync(live, stream));
  allocate_on(stream, 150 * kMiB);
  EXPECT_LE(mapped_bytes(), 304 * kMiB);
  after.release();
  MUST(cuCtxSynchronize());
}

TEST_F(StreamOrder, AKernelThatSpinsInAnotherStreamHoldsNothingUp) {
  start();
  const Kernels kernels;
  SpinFlag flag;
  MUST(kernels.spin(flag.address(), new_stream()));
  // Each is too little to be fenced early, and together they are three cards.
  for (int turn = 0; turn < 60; ++turn) {
    const auto use = [&](CUstream stream) {
      const CUdeviceptr block = allocate_on(stream, 50 * kMiB);
      MUST(kernels.fill(block, 1, 1, stream));
      MUST(cuMemFreeAsync(block, stream));
    };
    use(new_stream());
    on_thread([&] { use(CU_STREAM_PER_THREAD); }).get();
  }
  flag.release();
  MUST(cuCtxSynchronize());
  EXPECT_FALSE(flag.timed_out());
}

TEST_F(StreamOrder, ARequestThatPendingFreesCannotCoverFailsAtOnce) {
  start();
  allocate(kTooLargeForTwo);
  CUstream stream = new_stream();
  const CUdeviceptr block = allocate_on(stream, 512);
  SpinFlag flag;
  MUST(Kernels().spin(flag.address(), stream));
  MUST(cuMemFreeAsync(block, stream));
  EXPECT_CU_EQ(try_allocate(kTooLargeForTwo), CUDA_ERROR_OUT_OF_MEMORY);
  flag.release();
  MUST(cuCtxSynchronize());
  EXPECT_FALSE(flag.timed_out());
}

TEST_F(StreamOrder, NoStreamIsPutBehindWorkThatCameAfterTheFree) {
  start();
  const Kernels kernels;
  await_skipping();
  CUstream first = new_stream();
  CUstream second = new_stream();
  const CUdeviceptr word = allocate_on(first, 512);
  const CUdeviceptr block = allocate_on(first, 50 * kMiB);
  allocate(reported_free() - 10 * kMiB);
  MUST(kernels.fill(block, 1, 1, first));
  MUST(cuMemFreeAsync(block, first));
  MUST(kernels.fill(word, 1, 1, first));
  MUST(cuMemFreeAsync(word, first));
  cudasim_reset();
  allocate_on(second, 50 * kMiB);
  EXPECT_EQ(cudasim_calls("cuStreamWaitEvent") + cudasim_live().pending_work, 0U);
}

TEST_F(StreamOrder, AStreamReusesItsBlockBesideAnotherThreadsCapture) {
  start({kPendingForGood});
  CUstream captured = new_stream();
  CUstream stream = new_stream();
  const CUdeviceptr block = allocate_on(stream, kTooLargeForTwo);
  MUST(cuStreamBeginCapture(captured, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
  on_thread([&] {
    MUST(cuMemsetD8Async(block, 1, 1, stream));
    MUST(cuMemFreeAsync(block, stream));
    EXPECT_EQ(allocate_on(stream, kTooLargeForTwo), block);
  }).get();
  CUgraph graph = nullptr;
  EXPECT_CU(cuStreamEndCapture(captured, &graph));
}

TEST_F(StreamOrder, AnEventInTheLegacyStreamOrdersALaterFreeInABlockingOne) {
  start();
  await_skipping();
  CUstream stream = new_blocking_stream();
  CUevent event = nullptr;
  MUST(cuEventCreate(&event, 0));
  const CUdeviceptr block = allocate_on(stream, 512);
  MUST(cuEventRecord(event, CU_STREAM_LEGACY));
  cudasim_reset();
  MUST(cuMemFreeAsync(block, stream));
  EXPECT_EQ(cudasim_calls("cuEventRecord"), 1U);
}

TEST_F(StreamOrder, AFaultThatAnyWaitHasShownFailsTheNextCall) {
  start();
  CUstream stream = new_stream();
  CUstream faulty = new_stream();
  CUdeviceptr block = allocate_on(stream, 512);
  MUST(Kernels().illegal_access(faulty));
  ASSERT_CU_EQ(cuStreamSynchronize(faulty), CUDA_ERROR_ILLEGAL_ADDRESS);
  EXPECT_CU_EQ(cuMemFreeAsync(block, stream), CUDA_ERROR_ILLEGAL_ADDRESS);
  EXPECT_CU_EQ(cuMemAllocAsync(&block, 512, stream), CUDA_ERROR_ILLEGAL_ADDRESS);
}

TEST_F(StreamOrder, ThreadsThatFreeAsTheyEndLeaveNoCacheBehind) {
  start();
  struct Owner {
    ~Owner() { cuMemFreeAsync(block, CU_STREAM_PER_THREAD); }
    CUdeviceptr block = 0;
  };
  for (int thread = 0; thread < 1100; ++thread) {
    on_thread([] {
      thread_local Owner owner;
      owner.block = allocate_on(CU_STREAM_PER_THREAD, 512);
    }).get();
    if (thread % 16 == 0) MUST(cuCtxSynchronize());
  }
  EXPECT_TRUE(in_pool(allocate_on(new_stream(), 512)));
}

TEST_F(StreamOrder, StreamsThatEndBeforeTheirWorkCostAFewQueriesEach) {
  start({kPendingForGood});
  constexpr size_t kTasks = 300;
  for (size_t task = 0; task < kTasks; ++task) {
    CUstream stream = new_stream();
    const CUdeviceptr block = allocate_on(stream, 512);
    MUST(cuMemsetD8Async(block, 1, 1, stream));
    MUST(cuMemFreeAsync(block, stream));
    MUST(cuStreamDestroy(stream));
  }
  EXPECT_LT(cudasim_calls("cuEventQuery"), 20 * kTasks);
}

// A fence in the legacy stream would put the second kernel behind the first.
TEST_F(StreamOrder, ALateFenceDoesNotJoinBlockingStreams) {
  start();
  const Kernels kernels;
  CUstream spinner = new_blocking_stream();
  CUstream other = new_blocking_stream();
  const CUdeviceptr word = allocate(4);
  const CUdeviceptr block = allocate_on(nullptr, 10 * kMiB);
  MUST(kernels.fill(block, 1, 1));
  MUST(cuMemFreeAsync(block, nullptr));
  SpinFlag flag;
  MUST(kernels.spin(flag.address(), spinner));
  succeed(hbmshim_trim(0, 0, nullptr));
  MUST(kernels.fill(word, 1, 1, other));
  MUST(cuStreamSynchronize(other));
  flag.release();
  MUST(cuCtxSynchronize());
  EXPECT_FALSE(flag.timed_out());
}

TEST_F(StreamOrder, AStreamForEachTaskNeedsNoMoreEventsOrMemory) {
  start({"CUDASIM_QUERY_PROGRESS=1"});
  for (int task = 0; task < 2000; ++task) {
    CUstream stream = new_stream();
    const CUdeviceptr block = allocate_on(stream, kMiB);
    MUST(cuMemsetD8Async(block, 1, 1, stream));
    MUST(cuMemFreeAsync(block, stream));
    MUST(cuStreamDestroy(stream));
  }
  EXPECT_LT(cudasim_live().events, 40U);
  EXPECT_LT(stats_of().peak_mapped_bytes, 64 * kMiB);
}

// Random use as the rules allow it. Each block is filled and checked in stream order, so any overlap of two
// uses shows, whichever the simulator runs first.
class RandomUse {
 public:
  explicit RandomUse(unsigned seed) : random_(seed) { write_word(mismatches_, 0); }

  void step() {
    CUstream& stream = streams_[random_() % streams_.size()];
    const unsigned choice = random_() % 100;
    if (choice < 48 && blocks_.size() < 30) {
      allocate_in(stream);
    } else if (choice < 92 && !blocks_.empty()) {
      free_in(choice < 80 ? nullptr : stream);
    } else if (choice < 94) {
      MUST(cuStreamSynchronize(stream));
    } else if (choice < 96) {
      MUST(cuMemPoolTrimTo(default_mem_pool(), 0));
    } else if (choice < 98) {
      const CUdeviceptr plain = allocate(40 * kMiB);
      MUST(kernels_.fill(plain, kWords, 0, stream));
      MUST(cuMemFreeAsync(plain, stream));
    } else if (stream == streams_[0] && std::ranges::count(blocks_, stream, &Block::stream) == 0) {
      MUST(cuStreamDestroy(std::exchange(stream, new_stream())));
    }
  }

  uint32_t finish() {
    while (!blocks_.empty()) free_in(nullptr);
    MUST(cuCtxSynchronize());
    return read_word(mismatches_);
  }

 private:
  static constexpr size_t kWords = 128;
  struct Block {
    CUdeviceptr address;
    size_t bytes;
    CUstream stream;
    uint32_t value;
  };

  static std::array<CUdeviceptr, 2> ends_of(const Block& block) {
    return {block.address, block.address + block.bytes - 4 * kWords};
  }

  void allocate_in(CUstream stream) {
    const size_t bytes = random_() % 3 == 0 ? (1 + random_() % 4) * 10 * kMiB : (1 + random_() % 4) * 512;
    const Block& block = blocks_.emplace_back(Block{allocate_on(stream, bytes), bytes, stream, ++values_});
    for (const CUdeviceptr end : ends_of(block)) MUST(kernels_.fill(end, kWords, block.value, stream));
  }

  // In the block's own stream if `stream` is null.
  void free_in(CUstream stream) {
    std::swap(blocks_[random_() % blocks_.size()], blocks_.back());
    const Block block = blocks_.back();
    blocks_.pop_back();
    for (const CUdeviceptr end : ends_of(block))
      MUST(kernels_.check(end, kWords, block.value, mismatches_, block.stream));
    if (stream == nullptr) stream = block.stream;
    if (!is_implicitly_ordered(block.stream, stream)) {
      CUevent event = nullptr;
      MUST(cuEventCreate(&event, 0));
      MUST(cuEventRecord(event, block.stream));
      MUST(cuStreamWaitEvent(stream, event, 0));
      MUST(cuEventDestroy(event));
    }
    MUST(cuMemFreeAsync(block.address, stream));
  }

  [[nodiscard]] bool is_implicitly_ordered(CUstream one, CUstream other) const {
    const auto blocks = [&](CUstream stream) { return stream != streams_[0] && stream != streams_[1]; };
    return one == other ||
           (blocks(one) && blocks(other) && (one == CU_STREAM_LEGACY || other == CU_STREAM_LEGACY));
  }

  const Kernels kernels_;
  std::mt19937 random_;
  const CUdeviceptr mismatches_ = allocate(4);
  std::vector<CUstream> streams_{new_stream(),          new_stream(),     new_blocking_stream(),
                                 new_blocking_stream(), CU_STREAM_LEGACY, CU_STREAM_PER_THREAD};
  std::vector<Block> blocks_;
  uint32_t values_ = 0;
};

TEST_F(StreamOrder, NoTwoUsesOverlapInRandomPlay) {
  start({"CUDASIM_QUERY_PROGRESS=50"});
  await_skipping();
  for (unsigned seed = 1; seed <= 4; ++seed) {
    if (seed == 3) never_release();
    RandomUse use(seed);
    for (int step = 0; step < 2500; ++step) use.step();
    EXPECT_EQ(use.finish(), 0U) << "seed " << seed;
  }
  EXPECT_EQ(stats_of().live_bytes, 4 * 512U);
}

}  // namespace
}  // namespace hbmshim::test
