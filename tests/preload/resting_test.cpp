// An idle process leaves the driver alone, and wakes for whatever needs it.
#include <thread>

#include "tests/preload/support/nvml_figures.h"
#include "tests/preload/support/quota_test.h"

namespace hbmshim::test {
namespace {

using namespace std::chrono_literals;

// A keeper that polls has dozens of rounds in that time.
bool comes_to_rest() {
  return eventually([] {
    const auto calls = cudasim_calls(nullptr);
    const unsigned lists = nvml_lists_read();
    std::this_thread::sleep_for(600ms);
    return cudasim_calls(nullptr) == calls && nvml_lists_read() == lists;
  });
}

using Resting = Quota;

TEST_F(Resting, OnEightDevicesBesideANeighbourThatKeepsAllocating) {
  set({"CUDASIM_DEVICES=2G,2G,2G,2G,2G,2G,2G,2G", "HBMSHIM_LIMIT=1G"});
  Puppet neighbour({kWithoutShim});
  neighbour.run("start");
  start();
  for (CUdevice device = 0; device < 8; ++device) {
    use_device(device);
    allocate(10 * kMiB);
  }
  const std::jthread churn([&](const std::stop_token& stop) {
    for (; !stop.stop_requested(); std::this_thread::sleep_for(1ms))
      neighbour.run("free", {neighbour.run("allocate", {32 * kMiB})});
  });
  EXPECT_TRUE(comes_to_rest());
}

TEST_F(Resting, AKernelsStackIsStillCharged) {
  start();
  const Kernels kernels;
  const CUdeviceptr block = allocate(4);
  ASSERT_TRUE(comes_to_rest());
  const size_t before = charged();
  ASSERT_CU(kernels.big_stack(block));
  ASSERT_GT(cudasim_card_bytes(0), before);
  EXPECT_TRUE(settles_at(cudasim_card_bytes(0)));
}

TEST_F(Resting, AFreeIsOfferedAtOnce) {
  Puppet member;
  member.run("start");
  start();
  const CUdeviceptr block = allocate(1500 * kMiB);
  ASSERT_TRUE(comes_to_rest());
  MUST(cuMemFree(block));
  EXPECT_CU(member.attempt("allocate", {1500 * kMiB}));
}

TEST_F(Resting, ABusyProcessReadsNoListWhileTheCardsMemoryStaysTheSame) {
  start();
  const CUdeviceptr block = allocate(4 * kMiB);
  let_keeper_run();
  const unsigned lists = nvml_lists_read();
  const auto start = std::chrono::steady_clock::now();
  for (const auto enough = cudasim_calls("cuMemGetInfo") + 100; cudasim_calls("cuMemGetInfo") < enough;) {
    MUST(cuMemsetD8(block, 1, 1));
    std::this_thread::sleep_for(1ms);
  }
  constexpr unsigned kListsEachSecond = 5;
  EXPECT_LE(nvml_lists_read() - lists,
            kListsEachSecond * (2 + (std::chrono::steady_clock::now() - start) / 1s));
}

}  // namespace
}  // namespace hbmshim::test
