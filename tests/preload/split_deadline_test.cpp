// A move that cannot have the GPU to itself gives up in time and does no harm. So do fork and exit in a move.
#include <atomic>
#include <cstdlib>
#include <thread>

#include "tests/preload/support/holes.h"

namespace hbmshim::test {
namespace {

class MoveGivesUp : public Holes {
 protected:
  static constexpr uint32_t kLongerThanTheTest = 60'000;  // milliseconds
  // Twice the deadline of a move, so that one which is tried twice fails the test.
  static constexpr std::chrono::seconds kInTime{10};

  void SetUp() override {
    Holes::SetUp();
    begin(Bound::kCard);
    neighbour_.emplace();
    neighbour_->run("start");
    kernels_.emplace();
    stream_ = new_stream();
    other_stream_ = new_stream();
    fragment();
  }

  // Whatever stood in the way is gone by now.
  void TearDown() override {
    EXPECT_CU(cuCtxSynchronize());
    EXPECT_CU(try_allocate(kLarge));
    EXPECT_TRUE(are_intact());
    Holes::TearDown();
  }

  void expect_refusal(const std::string& reason, std::chrono::seconds within = kInTime) {
    const auto start = std::chrono::steady_clock::now();
    EXPECT_CU_EQ(try_allocate(kLarge), CUDA_ERROR_OUT_OF_MEMORY);
    EXPECT_LT(std::chrono::steady_clock::now() - start, within);
    EXPECT_EQ(logged(reason), 1U);
    EXPECT_TRUE(split_chunks().empty());
  }

  // The keeper moves for a neighbour, and gives up sooner than the program's own request does.
  void expect_neighbours_refusal(const std::string& reason) {
    EXPECT_CU_EQ(neighbour_->attempt("allocate", {kLarge}), CUDA_ERROR_OUT_OF_MEMORY);
    EXPECT_TRUE(eventually([&] { return logged(reason) > 0; }));
    EXPECT_TRUE(split_chunks().empty());
  }

  // Work that is captured before and after `meanwhile` must be in the graph.
  void capture(CUstreamCaptureMode mode, const std::function<void()>& meanwhile) {
    const CUdeviceptr word = page(0) + 4;
    CUgraph graph = nullptr;
    CUgraphExec executable = nullptr;
    MUST(cuStreamBeginCapture(stream_, mode));
    MUST(kernels_->fill(word, 1, 5, stream_));
    meanwhile();
    MUST(kernels_->add(word, word, 1, 1, stream_));
    MUST(cuStreamEndCapture(stream_, &graph));
    MUST(cuGraphInstantiate(&executable, graph, 0));
    MUST(cuGraphLaunch(executable, stream_));
    MUST(cuStreamSynchronize(stream_));
    EXPECT_EQ(read_word(word), 6U);
  }

  std::optional<Puppet> neighbour_;
  std::optional<Kernels> kernels_;
  CUstream stream_ = nullptr;
  CUstream other_stream_ = nullptr;
};

TEST_F(MoveGivesUp, BeforeAKernelThatWaitsForTheHost) {
  SpinFlag flag;
  ASSERT_CU(kernels_->spin(flag.address(), stream_, kLongerThanTheTest));
  expect_refusal("the GPU's work did not end");
  flag.release();
}

TEST_F(MoveGivesUp, BeforeAKernelThatWaitsForALaunchThatIsHeldBack) {
  const SpinFlag flag;
  ASSERT_CU(kernels_->spin(flag.address(), stream_, kLongerThanTheTest));
  const auto records = cudasim_calls("cuCtxRecordEvent");
  auto later = on_thread([&] {
    ASSERT_TRUE(eventually([&] { return cudasim_calls("cuCtxRecordEvent") > records; }));
    MUST(kernels_->fill(flag.address(), 1, 1, other_stream_));
    MUST(cuStreamSynchronize(other_stream_));
  });
  expect_neighbours_refusal("the GPU's work did not end");
  later.get();
}

TEST_F(MoveGivesUp, BeforeAHostFunctionThatBlocks) {
  std::atomic<int> stage = 0;
  const auto block = [](void* data) {
    auto& shared = *static_cast<std::atomic<int>*>(data);
    for (shared = 1; shared == 1;) std::this_thread::sleep_for(std::chrono::milliseconds(5));
  };
  ASSERT_CU(cuLaunchHostFunc(stream_, block, &stage));
  // The simulator runs it on the thread that waits for it.
  auto runner = on_thread([&] { MUST(cuStreamSynchronize(stream_)); });
  EXPECT_TRUE(eventually([&] { return stage == 1; }));
  expect_neighbours_refusal("the GPU's work did not end");
  stage = 2;
  runner.get();
}

TEST_F(MoveGivesUp, BeforeAThreadThatIsStoppedInADriverCall) {
  cudasim_block("cuMemsetD32Async");
  auto stopped = on_thread([&] { MUST(cuMemsetD32Async(page(0) + 4, 1, 1, stream_)); });
  EXPECT_TRUE(cudasim_wait_until_blocked("cuMemsetD32Async", kLongerThanTheTest));
  expect_neighbours_refusal("a driver call did not return");
  cudasim_unblock("cuMemsetD32Async");
  stopped.get();
}

// The threads that are held back open the gate. The event that is recorded afterwards proves nothing.
TEST_F(MoveGivesUp, WhenItIsStuckInTheDriverItself) {
  cudasim_block("cuCtxRecordEvent");
  neighbour_->begin("allocate", {kLarge});
  EXPECT_TRUE(cudasim_wait_until_blocked("cuCtxRecordEvent", kLongerThanTheTest));
  auto user = on_thread([&] { EXPECT_TRUE(are_intact()); });
  EXPECT_TRUE(is_done(user, kInTime));
  cudasim_unblock("cuCtxRecordEvent");
  user.get();
  EXPECT_CU_EQ(neighbour_->finish(), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_TRUE(eventually([&] { return logged("the GPU's work did not end") > 0; }));
  EXPECT_TRUE(split_chunks().empty());
}

TEST_F(MoveGivesUp, AndNoContextEndsWhileItIsStillInTheDriver) {
  CUcontext doomed = nullptr;
  ASSERT_CU(cuDevicePrimaryCtxRetain(&doomed, 1));
  cudasim_block("cuCtxRecordEvent");
  neighbour_->begin("allocate", {kLarge});
  EXPECT_TRUE(cudasim_wait_until_blocked("cuCtxRecordEvent", kLongerThanTheTest));
  auto ends = on_thread([] { MUST(cuDevicePrimaryCtxRelease(1)); });
  EXPECT_TRUE(have_stamps());  // so the gate is open again
  EXPECT_FALSE(is_done(ends, std::chrono::seconds(1)));
  cudasim_unblock("cuCtxRecordEvent");
  ends.get();
  EXPECT_CU_EQ(neighbour_->finish(), CUDA_ERROR_OUT_OF_MEMORY);
}

// The keeper's short wait says nothing about whether the long one would do.
TEST_F(MoveGivesUp, ForANeighbourAndStillWaitsLongerForItsOwnProgram) {
  SpinFlag flag;
  ASSERT_CU(kernels_->spin(flag.address(), stream_, kLongerThanTheTest));
  expect_neighbours_refusal("the GPU's work did not end");
  auto releases = on_thread([&] {
    std::this_thread::sleep_for(std::chrono::seconds(2));
    flag.release();
  });
  EXPECT_CU(try_allocate(kLarge));
  releases.get();
}

TEST_F(MoveGivesUp, AtOnceInItsOwnThreadsCapture) {
  capture(CU_STREAM_CAPTURE_MODE_RELAXED, [&] { expect_refusal("stream capture", std::chrono::seconds(4)); });
}

TEST_F(MoveGivesUp, InACaptureThatStaysOpen) {
  capture(CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, [&] { expect_neighbours_refusal("stream capture"); });
}

// The copy is what a move does while the blocks' addresses lack their contents.
class DuringAMove : public Holes {
 protected:
  void SetUp() override {
    Holes::SetUp();
    begin(Bound::kCard);
    stream_ = new_stream();
    fragment();
    cudasim_block("cuMemcpyDtoDAsync");
    mover_ = on_thread([] { allocate(kLarge); });
    ASSERT_TRUE(cudasim_wait_until_blocked("cuMemcpyDtoDAsync", 20'000));
  }

  // Gives `work` a moment in the middle of the move, and then lets both end.
  void overlap(const std::function<void()>& work) {
    auto other = on_thread(work);
    other.wait_for(std::chrono::milliseconds(200));
    cudasim_unblock("cuMemcpyDtoDAsync");
    other.get();
    mover_.get();
    EXPECT_TRUE(are_intact());
  }

  CUstream stream_ = nullptr;
  std::future<void> mover_;
};

TEST_F(DuringAMove, ReadersWait) {
  overlap([&] { EXPECT_TRUE(have_stamps()); });
}

TEST_F(DuringAMove, ANewBlockKeepsWhatIsWrittenToIt) {
  std::vector<CUdeviceptr> taken;
  overlap([&] {
    while (taken.size() < 40) taken.push_back(allocate(kPage));
    for (const CUdeviceptr block : taken) stamp(block, kPage, 1);
  });
  for (const CUdeviceptr block : taken) EXPECT_TRUE(has_stamp(block, kPage, 1));
}

TEST_F(DuringAMove, BlocksCanBeFreed) {
  overlap([&] { keep(0b1); });
  free_all();
  EXPECT_EQ(reported_free(), kRoom - kLarge);
}

TEST_F(DuringAMove, ACaptureThatBeginsIsNotLost) {
  overlap([&] {
    CUgraph graph = nullptr;
    MUST(cuStreamBeginCapture(stream_, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
    std::this_thread::sleep_for(std::chrono::milliseconds(300));
    EXPECT_CU(cuStreamEndCapture(stream_, &graph));
  });
}

TEST_F(DuringAMove, AForkedChildIsNotHeldBack) {
  overlap([&] {
    EXPECT_EQ(in_forked_child([&] { return cuMemsetD8(page(0), 1, 1); }), CUDA_ERROR_NOT_INITIALIZED);
  });
}

// The simulator aborts if a call is in flight when it shuts down.
TEST_F(Holes, TheProcessCanExitWhileTheKeeperMoves) {
  const auto exit_in_a_move = [&]() -> int {
    begin(Bound::kGroup);
    fragment();
    // The whole move would outlast the wait of the library's exit handler.
    cudasim_delay("cuMemcpyDtoDAsync", 100);
    output_of({COMMAND, "limit", "team", std::to_string(limit() - 2 * kLarge)}, {kWithoutShim});
    const bool moves = eventually([] { return cudasim_calls("cuMemcpyDtoDAsync") > 0; });
    std::exit(moves ? 0 : 1);  // NOLINT(concurrency-mt-unsafe): that is the test
  };
  EXPECT_EQ(in_forked_child(exit_in_a_move), 0);
}

// Only the keeper has to stop at exit. A request that waits as briefly as the keeper's is still served.
TEST_F(Holes, AnExitHandlerGetsThemAfterAMoveHasGivenUp) {
  const auto allocate_at_exit = [&]() -> int {
    begin(Bound::kCard);
    // Before the keeper starts, so that it runs after the library's handler.
    if (std::atexit([] { std::_Exit(try_allocate(kLarge)); }) != 0) return 1;
    const Kernels kernels;
    CUstream stream = new_stream();
    fragment();
    SpinFlag flag;
    MUST(kernels.spin(flag.address(), stream, 60'000));
    if (try_allocate(kLarge) != CUDA_ERROR_OUT_OF_MEMORY) std::_Exit(1);
    flag.release();
    std::exit(1);  // NOLINT(concurrency-mt-unsafe): that is the test
  };
  EXPECT_EQ(in_forked_child(allocate_at_exit), CUDA_SUCCESS);
}

}  // namespace
}  // namespace hbmshim::test
