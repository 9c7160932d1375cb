#include "shim/driver/gate.h"

#include <gtest/gtest.h>

#include <future>
#include <thread>

namespace hbmshim::driver {
namespace {

using namespace std::chrono_literals;

Clock::time_point in(Clock::duration time) { return Clock::now() + time; }

std::future<void> gated_call() {
  return std::async(std::launch::async, [] { const Gate::Ticket ticket; });
}

bool returns_within(const std::future<void>& call, Clock::duration time) {
  return call.wait_for(time) == std::future_status::ready;
}

TEST(Gate, HoldsCallsBackUntilItOpensAlsoPastTheDeadline) {
  std::future<void> call;
  {
    const Gate::Closure closure(in(20ms), [] { return true; });
    ASSERT_TRUE(closure);
    call = gated_call();
    EXPECT_FALSE(returns_within(call, 100ms));
    const Gate::Ticket own;
  }
  EXPECT_TRUE(returns_within(call, 20s));
}

TEST(Gate, GivesUpOnACallInFlight) {
  std::promise<void> entered;
  std::promise<void> leave;
  const auto stuck = std::async(std::launch::async, [&] {
    const Gate::Ticket ticket;
    entered.set_value();
    leave.get_future().wait();
    const Gate::Ticket nested;
  });
  entered.get_future().wait();
  bool has_drained = false;
  const Gate::Closure closure(in(30ms), [&] { return has_drained = true; });
  EXPECT_FALSE(closure);
  EXPECT_FALSE(closure.calls_have_ended());
  EXPECT_FALSE(has_drained);
  EXPECT_TRUE(returns_within(gated_call(), 20s));
  leave.set_value();
  stuck.wait();
}

TEST(Gate, LosesNoCountWhenThreadsShareShards) {
  {
    std::vector<std::jthread> threads(4 * kThreadShards);
    for (std::jthread& thread : threads) {
      thread = std::jthread([] {
        for (int call = 0; call < 20'000; ++call) const Gate::Ticket ticket;
      });
    }
  }
  EXPECT_TRUE(Gate::Closure(in(1s), [] { return true; }));
}

TEST(Gate, OpensAgainIfTheGpuIsNotDone) {
  const Gate::Closure closure(in(20s), [] { return false; });
  EXPECT_FALSE(closure);
  EXPECT_TRUE(closure.calls_have_ended());
  EXPECT_TRUE(returns_within(gated_call(), 20s));
}

TEST(Gate, AWaitingCallOpensItWhenTheCloserIsStuck) {
  const Gate::Closure closure(in(30ms), [] { return returns_within(gated_call(), 20s); });
  EXPECT_FALSE(closure) << "a call has passed since the GPU was asked";
  EXPECT_TRUE(returns_within(gated_call(), 20s));
}

TEST(Gate, IsNotClosedFromInsideACall) {
  const Gate::Ticket ticket;
  EXPECT_FALSE(Gate::Closure(in(1h), [] { return true; }));
}

TEST(Gate, NoCallRunsWhileItIsClosed) {
  std::atomic<int> inside = 0;
  std::atomic<int> overlaps = 0;
  std::atomic<int> closures = 0;
  const auto work = [&] {
    while (closures < 300) {
      for (int i = 0; i < 100; ++i) {
        const Gate::Ticket ticket;
        ++inside;
        const Gate::Ticket nested;
        --inside;
      }
      if (const Gate::Closure closure(in(20s), [] { return true; }); closure) {
        std::this_thread::yield();
        overlaps += inside;
        ++closures;
      }
    }
  };
  { const std::array threads = {std::jthread(work), std::jthread(work), std::jthread(work)}; }
  EXPECT_EQ(overlaps, 0);
}

}  // namespace
}  // namespace hbmshim::driver
