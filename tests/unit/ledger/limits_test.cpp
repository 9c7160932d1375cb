// Charges, limits and reports, one call at a time.
#include "tests/unit/ledger/ledger_test.h"

namespace hbmshim::ledger {
namespace {

using Limits = LedgerTest;

TEST_F(Limits, MembersShareOneLimitToTheByte) {
  const auto first = join();
  const auto second = join();
  EXPECT_TRUE(first->try_raise(0, 60));
  EXPECT_FALSE(second->try_raise(0, 41));
  EXPECT_EQ(first->balance(0).others, 0);
  EXPECT_TRUE(second->try_raise(0, 40));
  EXPECT_FALSE(first->try_raise(0, 61));
  EXPECT_FALSE(first->try_raise(0, kNoLimit));
  EXPECT_EQ(second->balance(0).others, 60);
  first->set(0, 10);
  EXPECT_TRUE(second->try_raise(0, 90));
}

TEST_F(Limits, AChargeThatIsSetMayGoOverAndThenBlocksOthers) {
  const auto first = join();
  const auto second = join();
  const auto third = join();
  first->set(0, kNoLimit);
  second->set(0, 1);
  EXPECT_FALSE(third->try_raise(0, 1));
  EXPECT_EQ(third->balance(0).others, kNoLimit);
}

TEST_F(Limits, CardsAreMatchedByUuidAndKeptApart) {
  const auto first = join({numbered_card(0, 100), numbered_card(1, 50)});
  const auto second = join({numbered_card(1, 50), numbered_card(0, 100)});
  EXPECT_TRUE(first->try_raise(1, 50));
  EXPECT_FALSE(second->try_raise(0, 1));
  EXPECT_TRUE(second->try_raise(1, 100));
  EXPECT_EQ(first->index_of(1), second->index_of(0));
  EXPECT_EQ(first->index_of(1) - first->index_of(0), 1U);
}

TEST_F(Limits, ALimitLastsWhileAnyoneWhoBroughtOneLives) {
  const auto elsewhere = join({numbered_card(1, 5)});
  const auto without = join({numbered_card(0, kNoLimit)});
  auto first = join({numbered_card(0, 100)});
  EXPECT_EQ(without->balance(0).limit, 100);
  auto second = join({numbered_card(0, 200)});
  first.reset();
  EXPECT_EQ(join({numbered_card(0, 300)})->balance(0).limit, 100);
  second.reset();
  EXPECT_EQ(join({numbered_card(0, kNoLimit)})->balance(0).limit, 100);
  EXPECT_EQ(join({numbered_card(0, 400)})->balance(0).limit, 400);
}

TEST_F(Limits, AnEmptyGroupStartsAfresh) {
  join()->set(0, 100);
  const auto next = join({numbered_card(0, 200)});
  EXPECT_TRUE(next->try_raise(0, 200));
}

TEST_F(Limits, AChangeReachesMembersAtOnceAndOutlastsJoiners) {
  const auto member = join();
  member->set(0, 80);
  ASSERT_TRUE(change_limit(50));
  EXPECT_FALSE(member->try_raise(0, 81));
  EXPECT_EQ(join()->balance(0).limit, 50);
  ASSERT_TRUE(change_limit(kNoLimit));
  EXPECT_EQ(join()->balance(0).limit, kNoLimit);
  EXPECT_TRUE(member->try_raise(0, 5000));
}

TEST_F(Limits, ACapBindsOnlyItsMember) {
  Card capped = numbered_card(0, 100);
  capped.cap = 30;
  const auto member = join({capped});
  ASSERT_TRUE(change_limit(kNoLimit));
  EXPECT_EQ(member->balance(0).limit, 30);
  EXPECT_FALSE(member->try_raise(0, 31));
  EXPECT_TRUE(join()->try_raise(0, 500));
}

TEST_F(Limits, ReportsListTheMembersThatHaveAsked) {
  const auto holder = join();
  const auto bystander = join();
  const auto refused = join();
  const Figures figures = {.live = 40, .idle = 20, .holes = 3, .overhead = 7, .managed = 5, .peak = 60};
  holder->set(0, 70);
  holder->publish(0, figures);
  EXPECT_FALSE(refused->try_raise(0, 31));
  EXPECT_EQ(bystander->balance(0).others, 70);

  std::string why_not;
  for (const GroupReport& report : {holder->report(), read_group(folder_.path(), "job", why_not).value()}) {
    const std::vector<MemberReport>& members = report.cards.at(0).members;
    ASSERT_EQ(members.size(), 2);
    EXPECT_EQ(members[0].pid, getpid());
    EXPECT_NE(members[0].command.find("ledger_test"), std::string::npos);
    EXPECT_EQ(members[0].charge, 70);
    EXPECT_EQ(members[0].figures, figures);
    EXPECT_EQ(members[1].slot, 2);
  }
}

TEST_F(Limits, TheLastSlotCountsAndOneMoreIsRefused) {
  std::vector<std::unique_ptr<Ledger>> members(kMaxMembers);
  for (auto& member : members) member = join();
  members.back()->set(0, 100);
  EXPECT_FALSE(members.front()->try_raise(0, 1));
  EXPECT_EQ(refusal(), "is full: a group can have at most 256 processes");
  members[7].reset();
  EXPECT_EQ(refusal(), "(joined)");
}

TEST_F(Limits, TheLastCardCountsAndOneMoreIsRefused) {
  std::vector<Card> cards(kMaxCards);
  for (std::size_t index = 0; index < kMaxCards; ++index) cards[index] = numbered_card(index, 100);
  const auto member = join(cards);
  member->set(kMaxCards - 1, 100);
  EXPECT_FALSE(join({cards.back()})->try_raise(0, 1));
  EXPECT_EQ(refusal({numbered_card(16, 100)}), "is full: a group can use at most 16 cards");
}

}  // namespace
}  // namespace hbmshim::ledger
