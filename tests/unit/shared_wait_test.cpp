#include "shim/work/shared_wait.h"

#include <gtest/gtest.h>

#include <thread>
#include <vector>

namespace hbmshim::work {
namespace {

// Work is a number, and a call finishes what was submitted before it began. Every seventh call fails.
TEST(SharedWait, SucceedsOnlyOnceTheCallersWorkIsDone) {
  SharedWait shared;
  std::atomic<std::uint64_t> submitted = 0;
  std::atomic<std::uint64_t> finished = 0;
  std::atomic<std::uint64_t> calls = 0;
  const auto play = [&] {
    for (int round = 0; round < 500; ++round) {
      const std::uint64_t work = ++submitted;
      bool own_call_failed = false;
      const CUresult result = shared.wait([&] {
        const std::uint64_t covered = submitted;
        std::this_thread::yield();
        if ((own_call_failed = ++calls % 7 == 0)) return CUDA_ERROR_UNKNOWN;
        for (std::uint64_t seen = finished;
             seen < covered && !finished.compare_exchange_weak(seen, covered);) {
        }
        return CUDA_SUCCESS;
      });
      ASSERT_EQ(result != CUDA_SUCCESS, own_call_failed);
      ASSERT_TRUE(own_call_failed || finished >= work);
    }
  };
  std::vector<std::jthread> threads(8);
  for (auto& thread : threads) thread = std::jthread(play);
}

TEST(SharedWait, DoesNotStayBehindACallThatLasts) {
  SharedWait shared;
  const CUresult outer = shared.wait([&] {
    CUresult inner = CUDA_SUCCESS;
    std::jthread([&] { inner = shared.wait([] { return CUDA_ERROR_NOT_READY; }); }).join();
    return inner;
  });
  EXPECT_EQ(outer, CUDA_ERROR_NOT_READY);
}

}  // namespace
}  // namespace hbmshim::work
