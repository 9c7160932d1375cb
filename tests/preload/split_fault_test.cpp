// Driver calls that fail in the middle of a move.
#include "tests/preload/support/holes.h"

namespace hbmshim::test {
namespace {

struct MoveFault {
  const char* name;
  Bound bound;
  bool has_room;  // for the pieces of a chunk. Without it they go by way of the host
  CUresult error;
};

class EachCallOfAMoveFails : public HolesWith<MoveFault> {
 protected:
  // For a forked child, whose exit status it returns.
  int move_with_fault(unsigned nth) {
    begin(GetParam().bound, {"CUDASIM_QUERY_PROGRESS=1"}, 3 * kChunk);
    fill();
    keep(kTwoRuns, 0, 2);
    if (GetParam().has_room) keep({}, 2);
    succeed(hbmshim_trim(0, 0, nullptr));
    const size_t wanted = GetParam().has_room ? 2 * kChunk : kChunk;
    const CudasimLive before = cudasim_live();

    CUdeviceptr large = 0;
    cudasim_fail_once(nullptr, nth, GetParam().error);
    const CUresult result = cuMemAlloc(&large, wanted);
    cudasim_fail_once(nullptr, 0, CUDA_SUCCESS);
    const char* failed = cudasim_last_fault();
    std::printf("call %u: %s\n", nth, failed != nullptr ? failed : "nothing failed");
    std::fflush(stdout);

    EXPECT_TRUE(are_intact());
    if (result != CUDA_SUCCESS) large = allocate(wanted);
    stamp(large, wanted, 1);
    EXPECT_TRUE(are_intact());
    MUST(cuMemFree(large));
    free_all();
    expect_nothing_left(before);
    std::fflush(nullptr);
    return HasFailure() ? 1 : failed != nullptr ? 0 : kNothingFailed;
  }

  void expect_nothing_left(const CudasimLive& before) {
    EXPECT_TRUE(eventually([&] {
      succeed(hbmshim_trim(0, 0, nullptr));
      const CudasimLive live = cudasim_live();
      return live.handles + live.mappings == 0 && live.reservations == before.reservations &&
             live.events == before.events;
    })) << "a handle, a mapping, a reservation or an event is left";
    EXPECT_EQ(cudasim_live().streams, before.streams);
    EXPECT_EQ(reported_free(), 3 * kChunk);
    if (GetParam().bound == Bound::kCard) return;
    EXPECT_TRUE(settles_at(kContext));
    EXPECT_LE(cudasim_card_peak(0), limit());
  }
};

TEST_P(EachCallOfAMoveFails, AndNothingIsLostOrLeaked) {
  EXPECT_GT(fail_each_call(kSanitized ? 3 : 1, [&](unsigned nth) { return move_with_fault(nth); }), 30U);
}

INSTANTIATE_TEST_SUITE_P(
    , EachCallOfAMoveFails,
    testing::Values(MoveFault{"Direct", Bound::kCard, true, CUDA_ERROR_UNKNOWN},
                    MoveFault{"DirectForLackOfMemory", Bound::kGroup, true, CUDA_ERROR_OUT_OF_MEMORY},
                    MoveFault{"ThroughTheHost", Bound::kGroup, false, CUDA_ERROR_UNKNOWN},
                    MoveFault{"ThroughTheHostForLackOfMemory", Bound::kCard, false,
                              CUDA_ERROR_OUT_OF_MEMORY}),
    kByName);

// The pieces come back to the card only once the old handle has gone, or the group would be over its limit.
TEST_F(Holes, AMoveOutlastsAReleaseThatFailsSeveralTimes) {
  begin(Bound::kGroup);
  fill();
  keep(kTwoRuns, 0, 1);
  cudasim_block("cuMemcpyDtoDAsync");
  auto mover = on_thread([] { EXPECT_CU(try_allocate(4 * kPage)); });
  EXPECT_TRUE(cudasim_wait_until_blocked("cuMemcpyDtoDAsync", 20'000));
  cudasim_fail_next("cuMemRelease", 3, CUDA_ERROR_UNKNOWN);
  cudasim_unblock("cuMemcpyDtoDAsync");
  mover.get();
  EXPECT_EQ(cudasim_faults_fired(), 3U);
  EXPECT_TRUE(are_intact());
  EXPECT_LE(cudasim_card_peak(0), limit());
}

TEST_F(Holes, ReleasesThatAlwaysFailAreWaitedForOnce) {
  begin(Bound::kCard);
  fill();
  keep(kTwoRuns);
  cudasim_fail_from("cuMemRelease", 1, CUDA_ERROR_UNKNOWN);
  EXPECT_CU_EQ(try_allocate(4 * kPage), CUDA_ERROR_OUT_OF_MEMORY);
  // A wait makes up to 38 tries. Each of a dozen more releases makes three without one, the keeper's
  // included.
  EXPECT_LT(cudasim_faults_fired(), 4 * 38U);
  cudasim_reset();
  EXPECT_TRUE(have_stamps());
}

// As when another process takes the room between the old handle's release and the pieces' return.
TEST_F(Holes, PiecesThatAreLeftOnTheHostWorkAndComeBack) {
  begin(Bound::kCard);
  fill();
  keep(kTwoRuns, 0, 1);
  cudasim_block("cuMemcpyDtoDAsync");
  auto mover = on_thread([] { EXPECT_CU_EQ(try_allocate(4 * kPage), CUDA_ERROR_OUT_OF_MEMORY); });
  EXPECT_TRUE(cudasim_wait_until_blocked("cuMemcpyDtoDAsync", 20'000));
  cudasim_fail_from("cuMemCreate", 1, CUDA_ERROR_OUT_OF_MEMORY);
  cudasim_fail_from("cuMemAlloc", 1, CUDA_ERROR_OUT_OF_MEMORY);
  cudasim_unblock("cuMemcpyDtoDAsync");
  mover.get();
  EXPECT_EQ(cudasim_live().host_handle_bytes, kTwoRuns.count() * kPage);
  EXPECT_EQ(logged("stay in host memory"), 1U);
  EXPECT_TRUE(have_stamps());

  cudasim_reset();
  EXPECT_TRUE(eventually([&] { return cudasim_live().host_handle_bytes == 0 && are_intact(); }));
}

}  // namespace
}  // namespace hbmshim::test
