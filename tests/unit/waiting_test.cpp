// poll_until, and the Turnstile that is built on it.
#include <gtest/gtest.h>

#include <future>
#include <optional>

#include "shim/base/turnstile.h"
#include "tests/unit/fake_timer.h"

namespace hbmshim {
namespace {

using namespace std::chrono_literals;

constexpr Wait kOneLook{0s, 0s};
constexpr Wait kLongEnough{20s, 20us};

TEST(PollUntil, DoesNotSleepForWhatIsDone) {
  const FakeTimer timer;
  const auto done = [] { return true; };
  EXPECT_TRUE(poll_until({1s, 1ms}, done, timer));
  EXPECT_TRUE(timer.pauses().empty());
}

TEST(PollUntil, DoublesItsPauseAndStopsAtTheDeadline) {
  const FakeTimer timer;
  const auto never = [] { return false; };
  EXPECT_FALSE(poll_until({14ms, 1ms, 5ms}, never, timer));
  EXPECT_EQ(timer.pauses(), (std::vector<Clock::duration>{1ms, 2ms, 4ms, 5ms, 2ms}));
}

TEST(PollUntil, LooksOnceMoreAtTheDeadline) {
  const FakeTimer timer;
  const auto is_late = [&] { return timer.elapsed() == 10ms; };
  EXPECT_TRUE(poll_until({10ms, 3ms}, is_late, timer));
}

TEST(PollUntil, ForeverDoesNotOverflow) {
  const FakeTimer timer;
  timer.sleep(1s);
  const auto is_late = [&] { return timer.elapsed() > 1min; };
  EXPECT_TRUE(poll_until({Wait::kForever, 1s}, is_late, timer));
}

TEST(Turnstile, IsClosedUntilEachCloserHasOpenedIt) {
  Turnstile<> turnstile;
  turnstile.close();
  turnstile.close();
  turnstile.open();
  EXPECT_FALSE(Turnstile<>::Pass(turnstile));
  turnstile.open();
  EXPECT_TRUE(Turnstile<>::Pass(turnstile));
}

TEST(Turnstile, DrainsEachKindOfPassByItself) {
  Turnstile<> turnstile;
  std::optional<Turnstile<>::Pass> pass(std::in_place, turnstile, PassKind::kWaitsForGpu);
  turnstile.close();
  EXPECT_TRUE(turnstile.drain(kOneLook, PassKind::kBrief));
  EXPECT_FALSE(turnstile.drain(kOneLook, PassKind::kWaitsForGpu));
  pass.reset();
  EXPECT_TRUE(turnstile.drain(kOneLook, PassKind::kWaitsForGpu));
}

TEST(Turnstile, APassWhoseWaitFailedLeavesNoCountBehind) {
  Turnstile<> turnstile;
  turnstile.close();
  EXPECT_FALSE(Turnstile<>::Pass(turnstile).wait(kOneLook));
  EXPECT_TRUE(turnstile.drain(kOneLook));
  turnstile.open();
  const Turnstile<>::Pass pass(turnstile);
  EXPECT_FALSE(turnstile.drain(kOneLook));
}

TEST(Turnstile, AWaitingPassStepsBackUntilItIsOpen) {
  Turnstile<> turnstile;
  turnstile.close();
  Turnstile<>::Pass pass(turnstile);
  auto came = std::async(std::launch::async, [&] { return pass.wait(kLongEnough); });
  EXPECT_TRUE(turnstile.drain(kLongEnough));
  turnstile.open();
  EXPECT_TRUE(came.get());
  EXPECT_FALSE(turnstile.drain(kOneLook));
}

TEST(Turnstile, NobodyIsInsideOnceItIsDrained) {
  Turnstile<> turnstile;
  std::atomic<int> inside = 0;
  std::atomic<int> visits = 0;
  std::atomic<bool> stop = false;
  const auto use = [&] {
    while (!stop) {
      Turnstile<>::Pass pass(turnstile);
      if (!pass.wait(kLongEnough)) return;
      ++inside;
      ++visits;
      sleep_for(10us);
      --inside;
    }
  };
  const std::array users = {std::async(std::launch::async, use), std::async(std::launch::async, use)};
  for (int round = 0; round < 50; ++round) {
    const int before = visits;
    EXPECT_TRUE(poll_until(kLongEnough, [&] { return visits > before; }));
    turnstile.close();
    EXPECT_TRUE(turnstile.drain(kLongEnough));
    EXPECT_EQ(inside, 0);
    turnstile.open();
  }
  stop = true;
}

}  // namespace
}  // namespace hbmshim
