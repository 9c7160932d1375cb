// The figures of splits, which lie in the records of cards that a member does not see.
#include "tests/unit/ledger/ledger_test.h"

namespace hbmshim::ledger {
namespace {

constexpr Splits kSome = {3, 40, 50, 600};

class Splitting : public LedgerTest {
 protected:
  static std::vector<Card> first_cards(int count) {
    std::vector<Card> cards;
    cards.reserve(count);
    for (int number = 0; number < count; ++number) cards.push_back(numbered_card(number, 100));
    return cards;
  }

  GroupReport from_outside() const {
    std::string why_not;
    return read_group(folder_.path(), "job", why_not).value();
  }
};

TEST_F(Splitting, IsReportedForEachMemberAndCard) {
  const auto first = join(first_cards(2));
  const auto second = join({numbered_card(1, 100)});
  for (const std::size_t card : {0, 1}) first->set(card, 10);
  second->set(0, 10);
  first->publish_splits(1, kSome);
  second->publish_splits(0, {.pause_ns = 7});

  const GroupReport group = from_outside();
  EXPECT_EQ(group.cards.at(0).members.at(0).splits, Splits{});
  EXPECT_EQ(group.cards.at(1).members.at(0).splits, kSome);
  EXPECT_EQ(group.cards.at(1).members.at(1).splits, Splits{.pause_ns = 7});
}

// These are all that release 0.1.0 goes by in a record for a card that its member does not see.
TEST_F(Splitting, LeavesTheFileAsTheFirstReleaseExpectsIt) {
  const auto member = join();
  const Descriptor opened = open_ledger();
  const LedgerFile file(opened.get());
  member->publish_splits(0, {kNoLimit, kNoLimit, kNoLimit, kNoLimit});

  EXPECT_EQ(file.size(), 580 * 1024 + 128);
  const auto record = file.read<ChargeRecord>(charge_offset(split_place(0), 0));
  EXPECT_EQ(record.figures.live, kNoLimit);
  EXPECT_TRUE(is_whole(record));
  EXPECT_TRUE(file.is_alive(record.token));
  EXPECT_EQ(record.flags | record.charge | record.claim, 0);
}

TEST_F(Splitting, TakesNothingFromThoseOnTheCardWhoseRecordItUses) {
  const auto splitter = join();
  splitter->set(0, 10);
  splitter->publish_splits(0, kSome);
  const auto wide = join(first_cards(kMaxCards));
  const std::size_t place = split_place(0);

  EXPECT_EQ(wide->balance(place).others, 0);
  EXPECT_TRUE(wide->try_raise(place, 100));
  const GroupReport group = from_outside();
  EXPECT_EQ(group.cards.at(0).members.at(0).splits, kSome);
  EXPECT_EQ(group.cards.at(place).members.size(), 1);
}

TEST_F(Splitting, IsLeftOutWhereItWouldOverwriteACharge) {
  const auto wide = join(first_cards(9));
  for (const std::size_t card : {0, 1, 8}) wide->set(card, 60);
  for (const std::size_t card : {0, 1, 8}) wide->publish_splits(card, kSome);

  const GroupReport group = from_outside();
  for (const std::size_t card : {0, 8}) {
    EXPECT_EQ(group.cards.at(card).members.at(0).charge, 60);
    EXPECT_EQ(group.cards.at(card).members.at(0).splits, std::nullopt);
  }
  EXPECT_EQ(group.cards.at(1).members.at(0).splits, kSome);
}

TEST_F(Splitting, IsNotInheritedWithASlot) {
  const auto stays = join();
  join()->publish_splits(0, kSome);
  const auto next = join();
  next->set(0, 10);
  const MemberReport member = from_outside().cards.at(0).members.at(0);
  EXPECT_EQ(member.slot, 1);
  EXPECT_EQ(member.splits, Splits{});
}

TEST_F(Splitting, DamageHidesOnlyTheseFiguresUntilItIsMended) {
  const auto member = join();
  member->set(0, 60);
  member->publish_splits(0, kSome);
  ASSERT_EQ(pwrite(open_ledger().get(), "x", 1, charge_offset(split_place(0), 0) + 40), 1);

  const auto reported = [&] { return from_outside().cards.at(0).members.at(0); };
  EXPECT_EQ(reported().splits, std::nullopt);
  EXPECT_EQ(join()->balance(0).others, 60);
  EXPECT_TRUE(eventually([&] {
    member->balance(0);
    return reported().splits == kSome;
  }));
}

}  // namespace
}  // namespace hbmshim::ledger
