// A freed block must be safe from the work that was still using it. Each test leaves slow work on a block,
// frees it, and writes to the blocks that may have taken its place.
#include <chrono>

#include "tests/contract/contract.h"
#include "tests/contract/description.h"

namespace hbmshim::test {
namespace {

class Free : public Contract {
 protected:
  static constexpr uint32_t kDelayMilliseconds = 25;
  static constexpr uint8_t kOld = 0x11;
  static constexpr uint8_t kNew = 0x22;
  // The part of a block that the tests write to.
  static constexpr size_t kUsed = kSmall;

  // Makes the event in the current context.
  static CUevent mark_end_of(CUstream stream) {
    CUevent event = nullptr;
    EXPECT_CU(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
    EXPECT_CU(cuEventRecord(event, stream));
    return event;
  }

  static CUevent write_late(CUdeviceptr block, CUstream stream, const Kernels& loaded = kernels()) {
    EXPECT_CU(loaded.delayed_fill(block, kUsed / 4, kOld * 0x01010101U, kDelayMilliseconds, stream));
    return mark_end_of(stream);
  }

  // To be called right after the free. Leaves the primary context current.
  void expect_protected(size_t bytes, CUevent work, bool host_waited = free_makes_host_wait()) {
    SCOPED_TRACE(testing::Message() << bytes << " bytes");
    EXPECT_CU(cuCtxSetCurrent(primary()));
    if (host_waited) {
      EXPECT_CU(cuEventQuery(work));
    }
    std::vector<CUdeviceptr> successors;
    for (int i = 0; i < 8; ++i) {
      EXPECT_CU(cuMemsetD8Async(successors.emplace_back(scratch(bytes)), kNew, kUsed, other_stream_));
    }
    EXPECT_CU(cuStreamSynchronize(other_stream_));
    EXPECT_CU(cuEventSynchronize(work));
    EXPECT_CU(cuEventDestroy(work));
    for (const CUdeviceptr block : successors) EXPECT_TRUE(holds(block, kUsed, kNew));
  }
};

TEST_F(Free, ProtectsAgainstEveryKindOfStream) {
  for (CUstream stream : {stream_, CU_STREAM_LEGACY, CU_STREAM_PER_THREAD}) {
    for (const size_t bytes : {kSmall, kLarge}) {
      const CUdeviceptr block = allocate(bytes);
      CUevent work = write_late(block, stream);
      EXPECT_CU(cuMemFree(block));
      expect_protected(bytes, work);
    }
  }
}

// With nothing submitted in between, the second of two frees has nothing to wait for.
TEST_F(Free, ProtectsAgainAfterOneThatFoundNoWork) {
  for (const bool from_other_thread : {false, true}) {
    const CUdeviceptr block = allocate(kSmall);
    for (int i = 0; i < 2; ++i) EXPECT_CU(cuMemFree(allocate(kLarge)));
    CUevent work = nullptr;
    const auto submit = [&] { work = write_late(block, stream_); };
    from_other_thread ? on_other_thread(submit) : submit();
    EXPECT_CU(cuMemFree(block));
    expect_protected(kSmall, work);
  }
}

// Programs read cuEventElapsedTime after a free, with no other wait.
TEST_F(Free, AnEventThatWasRecordedBeforeItHasPassed) {
  if (!free_makes_host_wait()) GTEST_SKIP() << "the free does not wait";
  CUevent event = nullptr;
  ASSERT_CU(cuEventCreate(&event, CU_EVENT_DEFAULT));
  for (int round = 0; round < 20; ++round) {
    const CUdeviceptr block = allocate(kLarge);
    EXPECT_CU(cuMemFree(allocate(kLarge)));
    EXPECT_CU(round % 2 == 0 ? cuEventRecord(event, stream_)
                             : cuEventRecordWithFlags(event, stream_, CU_EVENT_RECORD_DEFAULT));
    EXPECT_CU(cuMemFree(block));
    EXPECT_CU(cuEventQuery(event));
  }
  EXPECT_CU(cuEventDestroy(event));
}

TEST_F(Free, ProtectsAgainstAStreamThatWasDestroyed) {
  CUstream stream = new_stream();
  const CUdeviceptr block = allocate(kSmall);
  CUevent work = write_late(block, stream);
  EXPECT_CU(cuStreamDestroy(stream));
  EXPECT_CU(cuMemFree(block));
  expect_protected(kSmall, work);
}

TEST_F(Free, ProtectsWhicheverContextIsCurrent) {
  for (CUcontext current : {second_context(), CUcontext{}}) {
    for (const size_t bytes : {kSmall, kLarge}) {
      const CUdeviceptr block = allocate(bytes);
      CUevent work = write_late(block, stream_);
      EXPECT_CU(cuCtxSetCurrent(current));
      EXPECT_CU(cuMemFree(block));
      CUcontext afterwards = nullptr;
      EXPECT_CU(cuCtxGetCurrent(&afterwards));
      EXPECT_EQ(afterwards, current);
      expect_protected(bytes, work);
    }
  }
}

TEST_F(Free, ProtectsACopyMadeByAnotherContext) {
  const CUdeviceptr block = allocate(kLarge);
  paint(block, kUsed, kOld);
  EXPECT_CU(cuCtxSetCurrent(second_context()));
  const Kernels loaded;
  CUstream stream = new_stream();
  const CUdeviceptr copy = scratch(kUsed);
  EXPECT_CU(loaded.delayed_fill(copy, kUsed / 4, 0, kDelayMilliseconds, stream));
  EXPECT_CU(cuMemcpyDtoDAsync(copy, block, kUsed, stream));
  EXPECT_CU(cuMemFree(block));
  // The free need not wait for the event behind the copy.
  expect_protected(kLarge, mark_end_of(stream), false);
  EXPECT_CU(cuCtxSetCurrent(second_context()));
  EXPECT_TRUE(holds(copy, kUsed, kOld));
  EXPECT_CU(cuStreamDestroy(stream));
}

TEST_F(Free, AGreenContextSharesThePrimaryOnesMemory) {
  CUdevResource all{};
  CUdevResource part{};
  CUdevResource rest{};
  unsigned parts = 1;
  CUdevResourceDesc description = nullptr;
  CUgreenCtx green = nullptr;
  CUcontext context = nullptr;
  CUstream stream = nullptr;
  ASSERT_CU(cuDeviceGetDevResource(0, &all, CU_DEV_RESOURCE_TYPE_SM));
  ASSERT_CU(cuDevSmResourceSplitByCount(&part, &parts, &all, &rest, 0, 16));
  ASSERT_CU(cuDevResourceGenerateDesc(&description, &part, 1));
  ASSERT_CU(cuGreenCtxCreate(&green, description, 0, CU_GREEN_CTX_DEFAULT_STREAM));
  ASSERT_CU(cuCtxFromGreenCtx(&context, green));
  ASSERT_CU(cuGreenCtxStreamCreate(&stream, green, CU_STREAM_NON_BLOCKING, 0));
  EXPECT_CU(cuCtxSetCurrent(context));
  const Kernels loaded;
  const CUdeviceptr survivor = scratch(kSmall);
  paint(survivor, kSmall, kOld);
  expect_described(survivor, {survivor, kSmall, primary()});

  for (CUcontext worker : {context, primary()}) {
    for (CUcontext freer : {context, primary()}) {
      SCOPED_TRACE(testing::Message()
                   << "green works: " << (worker == context) << ", frees: " << (freer == context));
      EXPECT_CU(cuCtxSetCurrent(worker));
      const CUdeviceptr block = allocate(kLarge);
      CUevent work = worker == context ? write_late(block, stream, loaded) : write_late(block, stream_);
      EXPECT_CU(cuCtxSetCurrent(freer));
      EXPECT_CU(cuMemFree(block));
      expect_protected(kLarge, work);
    }
  }
  EXPECT_CU(cuStreamDestroy(stream));
  EXPECT_CU(cuGreenCtxDestroy(green));
  expect_described(survivor, {survivor, kSmall, primary()});
  EXPECT_TRUE(holds(survivor, kSmall, kOld));
}

TEST_F(Free, ProtectsDuringACapture) {
  CUstream capturing = new_stream();
  for (const size_t bytes : {kSmall, kLarge}) {
    const CUdeviceptr block = allocate(bytes);
    CUevent work = write_late(block, stream_);
    EXPECT_CU(cuStreamBeginCapture(capturing, CU_STREAM_CAPTURE_MODE_RELAXED));
    EXPECT_CU(cuMemFree(block));
    CUgraph graph = nullptr;
    EXPECT_CU(cuStreamEndCapture(capturing, &graph));
    expect_protected(bytes, work);
    EXPECT_CU(cuGraphDestroy(graph));
  }
  EXPECT_CU(cuStreamDestroy(capturing));
}

// The driver's allocations wait for such a free too, so the other thread only asks.
TEST_F(Free, QueriesGoOnWhileAFreeWaits) {
  const CUdeviceptr bystander = scratch(kSmall);
  const CUdeviceptr block = allocate(kSmall);
  SpinFlag flag;
  EXPECT_CU(kernels().spin(flag.address(), stream_, 2000));
  std::thread freer([&] { EXPECT_CU(cuMemFree(block)); });
  std::this_thread::sleep_for(std::chrono::milliseconds(30));
  size_t free = 0;
  EXPECT_CU(cuMemGetInfo(&free, nullptr));
  EXPECT_EQ(ask(CU_POINTER_ATTRIBUTE_RANGE_SIZE, bystander).value, kSmall);
  flag.release();
  freer.join();
  EXPECT_CU(cuStreamSynchronize(stream_));
  EXPECT_FALSE(flag.timed_out());
}

TEST_F(Free, AsyncProtectsAgainstItsStream) {
  for (const size_t bytes : {kSmall, kLarge}) {
    const CUdeviceptr block = allocate(bytes);
    EXPECT_CU_EQ(cuMemFreeAsync(block + 512, stream_), CUDA_ERROR_INVALID_VALUE);
    CUevent work = write_late(block, stream_);
    EXPECT_CU(cuMemFreeAsync(block, stream_));
    expect_protected(bytes, work, false);
  }
}

TEST_F(Free, AsyncNeverWaitsAndEndsTheBlockInTime) {
  const CUdeviceptr block = allocate(kLarge);
  SpinFlag flag;
  EXPECT_CU(kernels().spin(flag.address(), stream_, 2000));
  EXPECT_CU(cuMemFreeAsync(block, stream_));
  flag.release();
  EXPECT_CU(cuStreamSynchronize(stream_));
  EXPECT_FALSE(flag.timed_out());
  EXPECT_CU_EQ(ask(CU_POINTER_ATTRIBUTE_BUFFER_ID, block).result, CUDA_ERROR_INVALID_VALUE);
}

TEST_F(Free, AsyncTakesAnyStreamAndNeedsNoCurrentContext) {
  const CUdeviceptr first = allocate(kSmall);
  const CUdeviceptr second = allocate(kLarge);
  EXPECT_CU(cuCtxSetCurrent(nullptr));
  EXPECT_CU(cuMemFreeAsync(first, stream_));
  EXPECT_CU(cuCtxSetCurrent(second_context()));
  CUstream foreign = new_stream();
  EXPECT_CU(cuMemFreeAsync(second, foreign));
  EXPECT_CU(cuStreamSynchronize(foreign));
  EXPECT_CU(cuStreamDestroy(foreign));
}

TEST_F(Free, OtherKindsOfMemoryAreFreedToo) {
  CUdeviceptr managed = 0;
  CUdeviceptr stream_ordered = 0;
  EXPECT_CU(cuMemAllocManaged(&managed, kLarge, CU_MEM_ATTACH_GLOBAL));
  EXPECT_EQ(ask(CU_POINTER_ATTRIBUTE_IS_MANAGED, managed).value, narrow(1));
  EXPECT_CU(cuMemFree(managed));
  EXPECT_CU_EQ(cuMemFree(managed), CUDA_ERROR_INVALID_VALUE);
  EXPECT_CU(cuMemAllocAsync(&stream_ordered, kLarge, stream_));
  EXPECT_CU(cuMemFreeAsync(stream_ordered, stream_));
}

}  // namespace
}  // namespace hbmshim::test
