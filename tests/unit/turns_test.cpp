// Who makes way for whom.
#include "shim/meeting/turns.h"

#include <gtest/gtest.h>

namespace hbmshim::meeting {
namespace {

using namespace std::chrono_literals;

class TurnRules : public testing::Test {
 protected:
  static constexpr Clock::time_point kNow{1h};

  void SetUp() override {
    held_.holding.swappable = 1;
    held_.tenure = {.allows_swap = 1, .idle_at = kNow + 1h, .turn_from = kNow - 10min, .turn = 30s};
    wanted_.want = {.bytes = 1, .since = kNow, .takes_turns = 1};
  }
  std::optional<Clock::time_point> due() const { return due_at(holder_, waiter_); }

  Seat holder_{.id = 1};
  Seat waiter_{.id = 2};
  SwapRecord& held_ = holder_.record.swap;
  SwapRecord& wanted_ = waiter_.record.swap;
};

TEST_F(TurnRules, ATurnCountsFromTheWaitOrFromTheHoldersArrival) {
  EXPECT_EQ(due(), kNow + 30s);
  held_.tenure.turn_from = kNow + 5s;
  EXPECT_EQ(due(), kNow + 35s);
}

TEST_F(TurnRules, ALowerOneAndOneThatCannotLeaveWaitUntilItIsIdle) {
  wanted_.tenure.priority = -1;
  EXPECT_EQ(due(), held_.tenure.idle_at);
  wanted_.tenure.priority = 0;
  wanted_.want.takes_turns = 0;
  EXPECT_EQ(due(), held_.tenure.idle_at);
  EXPECT_FALSE(will_make_way(holder_, waiter_, kNow));
  EXPECT_TRUE(will_make_way(holder_, waiter_, held_.tenure.idle_at));
}

TEST_F(TurnRules, AHigherOneWaitsOnlyForTheShortestStay) {
  wanted_.tenure.priority = 1;
  held_.tenure.stays_until = kNow + 50ms;
  EXPECT_EQ(due(), kNow + 50ms);
  held_.holding.swappable = 0;
  EXPECT_EQ(due(), std::nullopt);
}

TEST_F(TurnRules, OfTwoWaitersExactlyOneGives) {
  wanted_.holding.swappable = 1;
  for (const auto since : {kNow - 1s, kNow, kNow + 1s}) {
    for (const int priority : {-1, 0, 1}) {
      held_.want = {.bytes = 1, .since = since};
      held_.tenure.priority = priority;
      EXPECT_NE(due() <= kNow, due_at(waiter_, holder_) <= kNow);
      EXPECT_EQ(is_ahead(holder_, waiter_), priority > 0 || (priority == 0 && since <= kNow));
    }
  }
}

TEST_F(TurnRules, ThoseOffTheCardLeaveFirstAndThenTheIdleByPriorityAndAge) {
  const auto seat = [](const Tenure& tenure) { return Seat{.record = {.swap = {.tenure = tenure}}}; };
  const std::array in_order = {seat({.residence = Residence::kSwapped, .priority = 9, .idle_at = kNow + 1s}),
                               seat({.priority = -1, .idle_at = kNow - 1s}), seat({.idle_at = kNow - 9s}),
                               seat({.idle_at = kNow - 2s}), seat({.priority = -5, .idle_at = kNow + 1s})};
  for (std::size_t i = 1; i < in_order.size(); ++i) {
    EXPECT_TRUE(leaves_first(in_order[i - 1], in_order[i], kNow)) << i;
    EXPECT_FALSE(leaves_first(in_order[i], in_order[i - 1], kNow)) << i;
  }
}

}  // namespace
}  // namespace hbmshim::meeting
