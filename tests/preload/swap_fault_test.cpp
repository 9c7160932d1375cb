// Driver calls that fail while memory leaves the card or comes back.
#include "tests/preload/support/swap_test.h"

namespace hbmshim::test {
namespace {

struct SwapFault {
  const char* name;
  const char* setting;
  CUresult error;
};

class EachCallOfASwapFails : public Swap, public testing::WithParamInterface<SwapFault> {
 protected:
  static constexpr size_t kPage = 2 * kMiB;

  // For a forked child, whose exit status it returns.
  static int swap_with_fault(unsigned nth) {
    start({GetParam().setting});
    const CUdeviceptr block = allocate(2 * kPage);
    GrowableBuffer buffer = new_growable(kPage, kPage);
    const OwnMapping own(kPage);
    const OwnMapping unmapped(kPage);
    const std::array stamped = {block, at(buffer.data()), own.address, unmapped.address};
    for (const CUdeviceptr page : stamped) stamp(page, kPage, page >> 20);
    MUST(cuMemUnmap(unmapped.address, kPage));
    const CudasimLive before = cudasim_live();

    cudasim_fail_once(nullptr, nth, GetParam().error);
    hbmshim_swap_out();
    cuStreamWaitEvent(nullptr, nullptr, 0);  // a gated call, whose own result does not matter
    cudasim_fail_once(nullptr, 0, CUDA_SUCCESS);
    const char* failed = cudasim_last_fault();
    std::printf("call %u: %s\n", nth, failed != nullptr ? failed : "nothing failed");

    MUST(cuMemMap(unmapped.address, kPage, 0, unmapped.handle, 0));
    MUST(cuMemSetAccess(unmapped.address, kPage, &OwnMapping::kAccess, 1));
    for (const CUdeviceptr page : stamped) EXPECT_TRUE(has_stamp(page, kPage, page >> 20));
    EXPECT_EQ(read_word(block + kPage), 0U);
    MUST(cuMemFree(block));
    buffer = {};
    own.end();
    unmapped.end();
    EXPECT_TRUE(eventually([&] {
      succeed(hbmshim_trim(0, 0, nullptr));
      const CudasimLive live = cudasim_live();
      return live.handles + live.mappings == 0 && live.reservations == before.reservations - 3 &&
             live.events == before.events;
    })) << "a handle, a mapping, a reservation or an event is left";
    std::fflush(nullptr);
    return HasFailure() ? 1 : failed != nullptr ? 0 : kNothingFailed;
  }
};

TEST_P(EachCallOfASwapFails, AndNothingIsLostOrLeaked) {
  EXPECT_GT(fail_each_call(kSanitized ? 7 : 1, swap_with_fault), 80U);
}

INSTANTIATE_TEST_SUITE_P(, EachCallOfASwapFails,
                         testing::Values(SwapFault{"ThroughTheRing", "HBMSHIM_SWAP=none", CUDA_ERROR_UNKNOWN},
                                         SwapFault{"ForLackOfMemory", "HBMSHIM_SWAP=64M",
                                                   CUDA_ERROR_OUT_OF_MEMORY}),
                         kByName);

TEST_F(Swap, AReturnIsTriedForAsLongAsItFails) {
  start();
  const CUdeviceptr block = allocate(16 * kMiB);
  stamp(block, 16 * kMiB, 1);
  for (const char* call : {"cuMemCreate", "cuMemcpyHtoDAsync", "cuMemSetAccess"}) {
    succeed(hbmshim_swap_out());
    cudasim_fail_from(call, 2, CUDA_ERROR_UNKNOWN);
    auto checks = on_thread([&] { EXPECT_TRUE(has_stamp(block, 16 * kMiB, 1)); });
    EXPECT_TRUE(eventually([] { return cudasim_faults_fired() > 5; })) << call;
    EXPECT_TRUE(eventually([&] { return mentions(swap_of(getpid()).obstacle(), "CUDA_ERROR_UNKNOWN"); }));
    cudasim_reset();
    checks.get();
  }
}

}  // namespace
}  // namespace hbmshim::test
