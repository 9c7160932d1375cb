// Which calls a stream capture survives, however it began and however it ends.
#include <dlfcn.h>

#include <chrono>

#include "tests/contract/contract.h"

namespace hbmshim::test {
namespace {

constexpr CUstreamCaptureMode kGlobal = CU_STREAM_CAPTURE_MODE_GLOBAL;
constexpr CUstreamCaptureMode kThreadLocal = CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
constexpr CUstreamCaptureMode kRelaxed = CU_STREAM_CAPTURE_MODE_RELAXED;
// What a call returns that costs the capture.
constexpr CUresult kLost = CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;

class Capture : public Contract {
 protected:
  struct Situation {
    CUstreamCaptureMode mode = kGlobal;
    bool other_thread = false;

    // The answer to a call that CUDA deems unsafe.
    [[nodiscard]] CUresult unsafe() const {
      return mode == kGlobal || (mode == kThreadLocal && !other_thread) ? kLost : CUDA_SUCCESS;
    }
  };
  static constexpr Situation kPlain{kGlobal, false};
  static constexpr Situation kSituations[] = {{kGlobal, false},     {kGlobal, true},   {kThreadLocal, false},
                                              {kThreadLocal, true}, {kRelaxed, false}, {kRelaxed, true}};

  static CUresult end(CUstream stream) {
    CUgraph graph = nullptr;
    const CUresult result = cuStreamEndCapture(stream, &graph);
    if (graph != nullptr) cuGraphDestroy(graph);
    return result;
  }

  void expect_in_capture(const Situation& situation, const char* name, CUresult expected,
                         const std::function<CUresult()>& call) {
    SCOPED_TRACE(testing::Message() << name << ", mode " << situation.mode << ", other thread "
                                    << situation.other_thread);
    EXPECT_CU(cuStreamBeginCapture(stream_, situation.mode));
    CUresult result = CUDA_ERROR_UNKNOWN;
    if (situation.other_thread) {
      on_other_thread([&] { result = call(); });
    } else {
      result = call();
    }
    EXPECT_CU_EQ(result, expected);
    EXPECT_CU_EQ(end(stream_), expected == kLost ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS);
  }

  static void expect_no_capture() {
    EXPECT_CU(cuMemFree(allocate(kSmall)));
    EXPECT_CU(cuCtxSynchronize());
  }
};

TEST_F(Capture, AllocatingAndFreeingDependOnModeAndThread) {
  for (const Situation& situation : kSituations) {
    for (const size_t bytes : {kSmall, kLarge}) {
      CUdeviceptr plain = 0;
      CUdeviceptr pitched = 0;
      size_t pitch = 0;
      expect_in_capture(situation, "allocate", situation.unsafe(), [&] { return cuMemAlloc(&plain, bytes); });
      expect_in_capture(situation, "pitched", situation.unsafe(),
                        [&] { return cuMemAllocPitch(&pitched, &pitch, bytes, 1, 4); });
      EXPECT_CU(cuMemFree(plain));
      EXPECT_CU(cuMemFree(pitched));

      const CUdeviceptr block = allocate(bytes);
      expect_in_capture(situation, "free", situation.unsafe(), [&] { return cuMemFree(block); });
      EXPECT_CU_EQ(cuMemFree(block), situation.unsafe() == kLost ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE);
    }
  }
}

TEST_F(Capture, WaitingForTheContextAlwaysCostsIt) {
  CUevent event = nullptr;
  EXPECT_CU(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
  for (const Situation& situation : kSituations) {
    expect_in_capture(situation, "synchronize", kLost, [] { return cuCtxSynchronize(); });
    expect_in_capture(situation, "record", kLost, [&] { return cuCtxRecordEvent(primary(), event); });
  }
  EXPECT_CU(cuEventDestroy(event));
}

TEST_F(Capture, QueriesAndVmmCallsAreHarmless) {
  const CUdeviceptr block = scratch(kLarge);
  size_t bytes = 0;
  CUipcMemHandle handle{};
  for (const Situation& situation : kSituations) {
    expect_in_capture(situation, "info", CUDA_SUCCESS, [&] { return cuMemGetInfo(&bytes, nullptr); });
    expect_in_capture(situation, "range", CUDA_SUCCESS,
                      [&] { return cuMemGetAddressRange(nullptr, &bytes, block); });
    expect_in_capture(situation, "export", CUDA_SUCCESS, [&] { return cuIpcGetMemHandle(&handle, block); });
    expect_in_capture(situation, "VMM", CUDA_SUCCESS, [] {
      const RawMapping raw;
      return ask(CU_POINTER_ATTRIBUTE_BUFFER_ID, raw.address()).result;
    });
  }
}

TEST_F(Capture, TheCaptureIsCheckedBeforeTheArguments) {
  const CUdeviceptr block = scratch(kSmall);
  CUdeviceptr nothing = 0;
  expect_in_capture(kPlain, "size 0", kLost, [&] { return cuMemAlloc(&nothing, 0); });
  for (const CUdeviceptr address : {CUdeviceptr{0}, block + 1, kWildAddress}) {
    expect_in_capture(kPlain, "bad free", kLost, [&] { return cuMemFree(address); });
  }
}

TEST_F(Capture, AskingForTheStreamsFlagsCostsItAndForItsContextDoesNot) {
  unsigned flags = 0;
  CUcontext context = nullptr;
  for (const Situation& situation : {kPlain, Situation{kRelaxed, false}}) {
    expect_in_capture(situation, "flags", kLost, [&] { return cuStreamGetFlags(stream_, &flags); });
    expect_in_capture(situation, "context", CUDA_SUCCESS, [&] { return cuStreamGetCtx(stream_, &context); });
  }
}

TEST_F(Capture, AnAsyncFreeIsRefused) {
  expect_in_capture(kPlain, "captured", CUDA_ERROR_INVALID_VALUE,
                    [&, block = scratch(kSmall)] { return cuMemFreeAsync(block, stream_); });
  for (CUstream stream : {other_stream_, CUstream{}}) {
    expect_in_capture(kPlain, "beside", kLost,
                      [&, block = scratch(kSmall)] { return cuMemFreeAsync(block, stream); });
  }
}

TEST_F(Capture, ARelaxedThreadMayDoUnsafeThingsAndStaysRelaxed) {
  CUevent event = nullptr;
  EXPECT_CU(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
  expect_in_capture(kPlain, "record", CUDA_SUCCESS, [&] { return cuEventRecord(event, other_stream_); });
  expect_in_capture(kPlain, "query", kLost, [&] { return cuEventQuery(event); });
  for (const bool other_thread : {false, true}) {
    expect_in_capture({kGlobal, other_thread}, "relaxed", CUDA_SUCCESS, [&, older = allocate(kLarge)] {
      CUstreamCaptureMode mode = kRelaxed;
      EXPECT_CU(cuThreadExchangeStreamCaptureMode(&mode));
      EXPECT_EQ(mode, kGlobal);
      EXPECT_CU(cuMemFree(older));
      EXPECT_CU(cuMemFree(allocate(kSmall)));
      EXPECT_CU(cuStreamSynchronize(other_stream_));
      const CUresult result = cuEventQuery(event);
      EXPECT_CU(cuThreadExchangeStreamCaptureMode(&mode));
      EXPECT_EQ(mode, kRelaxed);
      return result;
    });
  }
  EXPECT_CU(cuEventDestroy(event));
}

TEST_F(Capture, EveryWayToBeginCounts) {
  using Begin = CUresult (*)(CUstream, CUstreamCaptureMode);
  using BeginRelaxed = CUresult (*)(CUstream);
  using BeginToGraph = decltype(&cuStreamBeginCaptureToGraph);
  for (const std::string suffix : {"", "_ptsz"}) {
    // To a _ptsz function, the null stream is the thread's own.
    CUstream given = suffix.empty() ? stream_ : nullptr;
    CUstream capturing = suffix.empty() ? stream_ : CU_STREAM_PER_THREAD;
    const auto find = [&](const char* name) { return dlsym(RTLD_DEFAULT, (name + suffix).c_str()); };
    const auto begin = reinterpret_cast<Begin>(find("cuStreamBeginCapture_v2"));
    const auto begin_relaxed = reinterpret_cast<BeginRelaxed>(find("cuStreamBeginCapture"));
    const auto begin_to_graph = reinterpret_cast<BeginToGraph>(find("cuStreamBeginCaptureToGraph"));
    ASSERT_TRUE(begin != nullptr && begin_relaxed != nullptr && begin_to_graph != nullptr);

    const auto expect_counted = [&](const char* way, CUstream stream,
                                    const std::function<CUresult()>& start) {
      SCOPED_TRACE(way + suffix);
      CUdeviceptr block = 0;
      EXPECT_CU(start());
      EXPECT_CU_EQ(cuMemAlloc(&block, kSmall), kLost);
      EXPECT_CU_EQ(end(stream), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
      expect_no_capture();
    };
    expect_counted("with a mode", capturing, [&] { return begin(given, kGlobal); });
    expect_counted("by name", CU_STREAM_PER_THREAD, [&] { return begin(CU_STREAM_PER_THREAD, kGlobal); });
    // Without a mode it is relaxed, and a free must still not destroy it.
    const CUdeviceptr block = allocate(kSmall);
    EXPECT_CU(begin_relaxed(given));
    EXPECT_CU(cuMemFree(block));
    EXPECT_CU(end(capturing));
    // The graph is left alone afterwards: the driver may have destroyed it with the capture.
    CUgraph graph = nullptr;
    EXPECT_CU(cuGraphCreate(&graph, 0));
    expect_counted("to a graph", capturing,
                   [&] { return begin_to_graph(given, graph, nullptr, nullptr, 0, kGlobal); });
  }
}

TEST_F(Capture, ARefusedBeginningOrEndChangesNothing) {
  EXPECT_CU_EQ(cuStreamBeginCapture(CU_STREAM_LEGACY, kGlobal), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  expect_no_capture();
  expect_in_capture({kRelaxed, false}, "free", CUDA_SUCCESS, [&, block = allocate(kSmall)] {
    EXPECT_CU_EQ(end(other_stream_), CUDA_ERROR_ILLEGAL_STATE);
    return cuMemFree(block);
  });
}

TEST_F(Capture, OneOfTwoGoesOnWhenTheOtherEnds) {
  expect_in_capture({kRelaxed, false}, "free", CUDA_SUCCESS, [&, block = allocate(kSmall)] {
    EXPECT_CU(cuStreamBeginCapture(other_stream_, kRelaxed));
    EXPECT_CU(end(other_stream_));
    return cuMemFree(block);
  });
}

TEST_F(Capture, DestroyingTheStreamEndsIt) {
  CUstream stream = new_stream();
  EXPECT_CU(cuStreamBeginCapture(stream, kGlobal));
  EXPECT_CU(cuStreamDestroy(stream));
  expect_no_capture();
}

TEST_F(Capture, AnEndOnTheWrongThreadFailsYetEndsIt) {
  // The thread that began it ends too, so that whatever the driver remembers of it cannot reach other tests.
  on_other_thread([&] {
    EXPECT_CU(cuStreamBeginCapture(stream_, kGlobal));
    on_other_thread([&] { EXPECT_CU_EQ(end(stream_), CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD); });
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_ACTIVE;
    EXPECT_CU(cuStreamIsCapturing(stream_, &status));
    EXPECT_EQ(status, CU_STREAM_CAPTURE_STATUS_NONE);
    EXPECT_CU_EQ(end(stream_), CUDA_ERROR_ILLEGAL_STATE);
  });
  expect_no_capture();
}

TEST_F(Capture, AThreadTakesItsOwnStreamsCaptureWithIt) {
  on_other_thread([] { EXPECT_CU(cuStreamBeginCapture(CU_STREAM_PER_THREAD, kRelaxed)); });
  expect_no_capture();
}

TEST_F(Capture, BlocksFreedJustBeforeDoNotDisturbIt) {
  const CUdeviceptr target = scratch(kSmall);
  for (const CUstreamCaptureMode mode : {kGlobal, kThreadLocal, kRelaxed}) {
    SCOPED_TRACE(testing::Message() << "mode " << mode);
    const auto mark = static_cast<uint8_t>(mode + 1);
    const CUdeviceptr first = allocate(kLarge);
    const CUdeviceptr second = allocate(kLarge);
    EXPECT_CU(kernels().delayed_fill(first, 1, 0, 10, other_stream_));
    EXPECT_CU(cuMemFree(first));
    EXPECT_CU(kernels().delayed_fill(second, 1, 0, 30, other_stream_));
    EXPECT_CU(cuMemFreeAsync(second, other_stream_));

    EXPECT_CU(cuStreamBeginCapture(stream_, mode));
    EXPECT_CU(cuMemsetD8Async(target, mark, kSmall, stream_));
    // Long enough for a background thread to look after the two blocks.
    std::this_thread::sleep_for(std::chrono::milliseconds(250));
    CUstreamCaptureMode own = kRelaxed;
    EXPECT_CU(cuThreadExchangeStreamCaptureMode(&own));
    for (const size_t bytes : {kSmall, kLarge, kHuge}) scratch(bytes);
    EXPECT_CU(cuThreadExchangeStreamCaptureMode(&own));
    CUgraph graph = nullptr;
    CUgraphExec executable = nullptr;
    ASSERT_CU(cuStreamEndCapture(stream_, &graph));

    ASSERT_CU(cuGraphInstantiate(&executable, graph, 0));
    EXPECT_CU(cuGraphLaunch(executable, stream_));
    EXPECT_CU(cuStreamSynchronize(stream_));
    EXPECT_TRUE(holds(target, kSmall, mark));
    EXPECT_CU(cuGraphExecDestroy(executable));
    EXPECT_CU(cuGraphDestroy(graph));
  }
}

TEST_F(Capture, FreesOnAnotherThreadNeverCostAThreadLocalCapture) {
  scratch(kSmall);  // or the driver gets and returns a page for each block
  const std::jthread freer([](const std::stop_token& stop) {
    EXPECT_CU(cuCtxSetCurrent(primary()));
    // The driver's lock is not fair: without pauses, the other thread would hardly ever get it.
    for (int turn = 1; !stop.stop_requested() && !HasFailure(); ++turn) {
      EXPECT_CU(cuMemFree(allocate(kSmall)));
      if (turn % 32 == 0) std::this_thread::sleep_for(std::chrono::microseconds(20));
    }
  });
  for (int round = 0; round < 300 && !HasFailure(); ++round) {
    EXPECT_CU(cuStreamBeginCapture(stream_, kThreadLocal));
    std::this_thread::sleep_for(std::chrono::microseconds(20));
    EXPECT_CU(end(stream_));
    std::this_thread::sleep_for(std::chrono::microseconds(20));
  }
}

}  // namespace
}  // namespace hbmshim::test
