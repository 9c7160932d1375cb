// The one formula for how much of a device's memory can be had.
#include "shim/pool/snapshot.h"

#include <gtest/gtest.h>

namespace hbmshim::pool {
namespace {

// Each figure has a bit of its own, so a sum shows what is in it.
constexpr MemorySnapshot kSome{.idle = 2 * kGiB,
                               .free = 32 * kGiB,
                               .allowance = {.limit = 64 * kGiB, .room = kGiB},
                               .holes = 4 * kGiB,
                               .evictable = 16 * kGiB,
                               .neighbours = {8 * kGiB, 8 * kGiB}};

TEST(MemorySnapshot, HolesAreWhatIsMappedAndNeitherLiveNorIdleNorScraps) {
  const heap::Usage usage{.mapped = 12 * kMiB, .live = 3 * kMiB, .idle = 2 * kMiB, .scraps = kMiB};
  EXPECT_EQ(MemorySnapshot::of(usage, 0, {}).holes, 6 * kMiB);
}

TEST(MemorySnapshot, CountsOnlyWhatIsInReach) {
  for (const auto& [reach, more] : {std::pair{Reach{}, 0 * kGiB},
                                    {{.idle = true}, 2 * kGiB},
                                    {{.holes = true}, 4 * kGiB},
                                    {{.neighbours = true}, 8 * kGiB}}) {
    EXPECT_EQ(kSome.on_card(reach), 32 * kGiB + more);
    EXPECT_EQ(kSome.under_limit(reach), kGiB + more);
  }
}

TEST(MemorySnapshot, OnlyMembersOfTheGroupMakeRoomUnderItsLimit) {
  MemorySnapshot now = kSome;
  now.neighbours.in_group = 0;
  EXPECT_EQ(now.on_card({.neighbours = true}), 40 * kGiB);
  EXPECT_EQ(now.under_limit({.neighbours = true}), kGiB);
}

TEST(MemorySnapshot, EvictionMakesNoRoomUnderALimit) {
  EXPECT_EQ(kSome.on_card({.evictable = true}), 48 * kGiB);
  EXPECT_EQ(kSome.under_limit({.evictable = true}), kGiB);
}

TEST(MemorySnapshot, TheTighterOfCardAndLimitDecidesEachWithItsMargin) {
  EXPECT_EQ(kSome.obtainable({.card_margin = kGiB}), kGiB);
  EXPECT_EQ(kSome.obtainable({.limit_margin = 256 * kMiB}), 768 * kMiB);
  EXPECT_EQ(kSome.obtainable({.card_margin = 32 * kGiB - kMiB}), kMiB);
  EXPECT_EQ(kSome.obtainable({.card_margin = 33 * kGiB}), 0U);
  EXPECT_EQ(kSome.obtainable({.limit_margin = 2 * kGiB}), 0U);
}

TEST(MemorySnapshot, NoLimitDoesNotOverflow) {
  EXPECT_EQ((MemorySnapshot{.idle = kGiB, .free = kGiB}.obtainable({.idle = true})), 2 * kGiB);
}

TEST(MemorySnapshot, RoomAndOverdraftCountInWholePages) {
  EXPECT_EQ(MemorySnapshot{.allowance = {.room = 5 * kMiB}}.under_limit({}), 4 * kMiB);
  const MemorySnapshot over{.idle = 8 * kMiB, .allowance = {.room = 0, .overdraft = 1}};
  EXPECT_EQ(over.under_limit({}), 0U);
  EXPECT_EQ(over.under_limit({.idle = true}), 6 * kMiB);
}

TEST(SpillMargin, IsASixteenthOfTheCardOrTheLimitUpTo512MiB) {
  EXPECT_EQ(spill_margin(4 * kGiB, ledger::kNoLimit).card_margin, 256 * kMiB);
  EXPECT_EQ(spill_margin(80 * kGiB, kGiB).limit_margin, 64 * kMiB);
  EXPECT_EQ(spill_margin(80 * kGiB, ledger::kNoLimit).card_margin, 512 * kMiB);
}

}  // namespace
}  // namespace hbmshim::pool
