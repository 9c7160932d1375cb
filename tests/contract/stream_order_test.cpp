// A stream-ordered free orders the block's next use behind its stream. Most tests leave slow work on a block,
// free it, and write to the blocks that may have taken its place.
#include "tests/contract/stream_ordered.h"

namespace hbmshim::test {
namespace {

class StreamOrder : public WithPool {
 protected:
  static constexpr uint32_t kDelayMilliseconds = 10;
  static constexpr uint8_t kOld = 0x11;
  static constexpr uint8_t kNew = 0x22;

  void SetUp() override {
    WithPool::SetUp();
    set_threshold(kKeepAll);
    for (CUstream& stream : blocking_) ASSERT_CU(cuStreamCreate(&stream, CU_STREAM_DEFAULT));
  }

  void TearDown() override {
    for (CUstream stream : blocking_) EXPECT_CU(cuStreamDestroy(stream));
    WithPool::TearDown();
  }

  static void write_late(CUdeviceptr block, CUstream stream) {
    EXPECT_CU(kernels().delayed_fill(block, kSmall / 4, kOld * 0x01010101U, kDelayMilliseconds, stream));
  }

  void free_while_in_use(size_t bytes, CUstream stream) const {
    const CUdeviceptr block = allocate_from(pool_, bytes, stream);
    write_late(block, stream);
    EXPECT_CU(cuMemFreeAsync(block, stream));
  }

  // The successors come from the pool, on that stream, and from cuMemAlloc.
  void expect_successors_safe(size_t bytes, CUstream stream) {
    SCOPED_TRACE(testing::Message() << bytes << " bytes");
    std::vector<CUdeviceptr> ordered;
    std::vector<CUdeviceptr> plain;
    for (int i = 0; i < 3; ++i) {
      ordered.push_back(allocate_from(pool_, bytes, stream));
      EXPECT_CU(cuMemsetD8Async(ordered.back(), kNew, kSmall, stream));
    }
    for (int i = 0; i < 2; ++i)
      EXPECT_CU(cuMemsetD8Async(plain.emplace_back(scratch(bytes)), kNew, kSmall, other_stream_));
    EXPECT_CU(cuStreamSynchronize(other_stream_));
    EXPECT_CU(cuStreamSynchronize(stream));
    EXPECT_CU(cuCtxSynchronize());
    for (const CUdeviceptr block : plain) EXPECT_TRUE(holds(block, kSmall, kNew));
    for (const CUdeviceptr block : ordered) {
      EXPECT_TRUE(holds(block, kSmall, kNew));
      EXPECT_CU(cuMemFreeAsync(block, stream));
    }
    EXPECT_CU(cuStreamSynchronize(stream));
  }

  // Waits for no default stream and no blocking one.
  [[nodiscard]] uint8_t peek(CUdeviceptr address) const {
    uint8_t value = 0;
    EXPECT_CU(cuMemcpyDtoHAsync(&value, address, 1, other_stream_));
    EXPECT_CU(cuStreamSynchronize(other_stream_));
    return value;
  }

  CUstream blocking_[2] = {};
};

TEST_F(StreamOrder, ProtectsTheSameStreamAndAnother) {
  for (CUstream stream : {stream_, other_stream_}) {
    for (const size_t bytes : {kSmall, kLarge}) {
      free_while_in_use(bytes, stream_);
      expect_successors_safe(bytes, stream);
    }
  }
}

TEST_F(StreamOrder, ProtectsAgainstTheDefaultStreams) {
  for (CUstream stream : {CU_STREAM_LEGACY, CU_STREAM_PER_THREAD}) {
    free_while_in_use(kLarge, stream);
    expect_successors_safe(kLarge, other_stream_);
  }
}

// The new stream may well get the old one's handle.
TEST_F(StreamOrder, ProtectsAgainstAStreamThatWasDestroyed) {
  CUstream stream = new_stream();
  free_while_in_use(kLarge, stream);
  EXPECT_CU(cuStreamDestroy(stream));
  stream = new_stream();
  expect_successors_safe(kLarge, stream);
  EXPECT_CU(cuStreamDestroy(stream));
}

TEST_F(StreamOrder, EachThreadsStreamIsItsOwn) {
  free_while_in_use(kLarge, CU_STREAM_PER_THREAD);
  on_other_thread([&] { expect_successors_safe(kLarge, CU_STREAM_PER_THREAD); });
}

TEST_F(StreamOrder, ProtectsAgainstAThreadThatHasEnded) {
  CUdeviceptr survivor = 0;
  on_other_thread([&] {
    survivor = allocate_from(pool_, kSmall, CU_STREAM_PER_THREAD);
    EXPECT_CU(cuMemsetD8Async(survivor, 5, kSmall, CU_STREAM_PER_THREAD));
    free_while_in_use(kLarge, CU_STREAM_PER_THREAD);
  });
  on_other_thread([&] { expect_successors_safe(kLarge, CU_STREAM_PER_THREAD); });
  EXPECT_TRUE(holds(survivor, kSmall, 5));
  give(survivor);
  EXPECT_EQ(used(), 0);
}

TEST_F(StreamOrder, TheStreamOfTheFreeCountsAndNotThatOfTheAllocation) {
  const CUdeviceptr block = allocate_from(pool_, kLarge, other_stream_);
  EXPECT_CU(cuStreamSynchronize(other_stream_));
  write_late(block, stream_);
  give(block);
  expect_successors_safe(kLarge, other_stream_);
}

TEST_F(StreamOrder, AFreeOnTheLegacyStreamIsABarrierBetweenBlockingStreams) {
  const CUdeviceptr witness = scratch(kSmall);
  const CUdeviceptr block = allocate_from(pool_, kSmall, CU_STREAM_LEGACY);
  EXPECT_CU(cuCtxSynchronize());
  write_late(witness, blocking_[0]);
  EXPECT_CU(cuMemFreeAsync(block, CU_STREAM_LEGACY));
  EXPECT_CU(kernels().fill(witness, kSmall / 4, kNew * 0x01010101U, blocking_[1]));
  EXPECT_CU(cuStreamSynchronize(blocking_[1]));
  EXPECT_CU(cuCtxSynchronize());
  EXPECT_TRUE(holds(witness, kSmall, kNew));
}

TEST_F(StreamOrder, ABlockingStreamWaitsForTheLegacyOneOnlyAfterAFree) {
  const CUdeviceptr witness = scratch(kSmall);
  const CUdeviceptr block = allocate_from(pool_, kSmall, blocking_[0]);
  paint(witness, kSmall, kNew);
  SpinFlag flag;
  EXPECT_CU(cuCtxSynchronize());
  EXPECT_CU(kernels().spin(flag.address(), CU_STREAM_LEGACY, 2000));
  EXPECT_CU(cuStreamSynchronize(blocking_[0]));
  flag.release();

  write_late(witness, CU_STREAM_LEGACY);
  EXPECT_CU(cuMemFreeAsync(block, blocking_[0]));
  EXPECT_CU(cuStreamSynchronize(blocking_[0]));
  EXPECT_EQ(peek(witness), kOld);
  EXPECT_FALSE(flag.timed_out());
}

TEST_F(StreamOrder, AnEventInABlockingStreamFollowsTheLegacyOneAndTheStreamDoesNot) {
  const CUdeviceptr witness = scratch(kSmall);
  CUevent event = nullptr;
  ASSERT_CU(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
  paint(witness, kSmall, kNew);
  SpinFlag flag;
  EXPECT_CU(cuCtxSynchronize());
  EXPECT_CU(kernels().spin(flag.address(), CU_STREAM_LEGACY, 2000));
  EXPECT_CU(cuEventRecord(event, blocking_[0]));
  EXPECT_CU(cuStreamSynchronize(blocking_[0]));
  flag.release();

  write_late(witness, CU_STREAM_LEGACY);
  EXPECT_CU(cuEventRecord(event, blocking_[0]));
  EXPECT_CU(cuEventSynchronize(event));
  EXPECT_EQ(peek(witness), kOld);
  EXPECT_FALSE(flag.timed_out());
  EXPECT_CU(cuEventDestroy(event));
}

TEST_F(StreamOrder, AFreeFollowsTheEventThatItsContextWaitsFor) {
  CUevent event = nullptr;
  ASSERT_CU(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
  const CUdeviceptr witness = scratch(kSmall);
  for (int round = 0; round < 2; ++round) {
    const CUdeviceptr block = take(kSmall);
    EXPECT_CU(cuCtxSynchronize());
    write_late(witness, blocking_[0]);
    EXPECT_CU(cuEventRecord(event, blocking_[0]));
    EXPECT_CU(cuCtxWaitEvent(primary(), event));
    give(block);
    EXPECT_CU(cuStreamSynchronize(stream_));
    EXPECT_CU(cuEventQuery(event));
  }
  EXPECT_CU(cuEventDestroy(event));
}

TEST_F(StreamOrder, NoFormOfFreeWaits) {
  const CUdeviceptr first = take(kLarge);
  const CUdeviceptr second = take(kLarge);
  SpinFlag flag;
  EXPECT_CU(cuCtxSynchronize());
  EXPECT_CU(kernels().spin(flag.address(), stream_, 2000));
  give(first);
  EXPECT_CU(cuMemFree(second));
  flag.release();
  EXPECT_CU(cuStreamSynchronize(stream_));
  EXPECT_FALSE(flag.timed_out());
}

}  // namespace
}  // namespace hbmshim::test
