#include "shim/pool/sizing.h"

#include <gtest/gtest.h>

namespace hbmshim::pool {
namespace {

using namespace std::chrono_literals;
using Kind = config::PoolSetting::Kind;

constexpr std::uint64_t kCard = 80 * kGiB;
constexpr std::uint64_t kFree = kCard - 512 * kMiB;

// A card on which every decision is carried out at once.
struct Scene {
  explicit Scene(const config::PoolSetting& setting)
      : budget(Budget::of(setting, geometry_for(setting, kCard), kFree)), sizer(budget) {}

  MemorySnapshot snapshot() const { return {mapped, mapped - busy, kFree - mapped - others}; }

  Resize round() {
    seen.time += std::chrono::milliseconds(10);
    seen.peak_busy = std::max(busy, passing_peak);
    const Resize change = sizer.decide(snapshot(), seen);
    mapped += change.map;
    mapped -= std::min(round_up(change.give_back, budget.chunk_bytes), mapped - busy);
    return change;
  }

  std::uint64_t settle() {
    for (int i = 0; i < 400; ++i) round();
    return mapped;
  }

  std::uint64_t after(std::chrono::milliseconds time) {
    for (const auto end = seen.time + time; seen.time < end;) round();
    return mapped;
  }

  Budget budget;
  Sizer sizer;
  Observation seen{.alone = true};
  std::uint64_t mapped = 0;
  std::uint64_t busy = 0;
  std::uint64_t passing_peak = 0;
  std::uint64_t others = 0;
};

TEST(Sizing, AutoMapsNinetyFivePercentOfWhatIsFree) {
  const std::uint64_t mapped = Scene({}).settle();
  EXPECT_GE(mapped, kFree / 100 * 95);
  EXPECT_LE(mapped, kFree / 100 * 96);
}

TEST(Sizing, AutoKeepsOnlyItsPeakOnceThatHasSettled) {
  Scene scene({});
  scene.busy = kGiB;
  scene.after(9s);
  scene.passing_peak = 4 * kGiB;
  scene.round();
  scene.passing_peak = 0;
  EXPECT_GE(scene.after(9900ms), kFree / 100 * 95);
  EXPECT_EQ(scene.after(200ms), 4 * kGiB);

  scene.mapped = scene.passing_peak = 6 * kGiB;
  scene.round();
  scene.passing_peak = 0;
  EXPECT_EQ(scene.after(29s), 6 * kGiB) << "a new peak is kept, and nothing is mapped ahead for it";
  EXPECT_EQ(scene.after(32s), kGiB) << "nor is it kept for good";
}

TEST(Sizing, ASettledPoolDoesNotMapAgainWhatItHasGivenBack) {
  Scene scene({});
  scene.passing_peak = 4 * kGiB;
  ASSERT_EQ(scene.after(11s), 4 * kGiB);
  scene.seen.asked = true;
  ASSERT_EQ(scene.after(1s), 0U);
  scene.seen.asked = false;
  EXPECT_EQ(scene.after(10s), 0U);
}

TEST(Sizing, AnExplicitSizeNeverSettlesAndStaysBesideStrangers) {
  Scene scene({.kind = Kind::kBytes, .bytes = 8 * kGiB});
  scene.seen.alone = false;
  scene.seen.strangers = true;
  EXPECT_EQ(scene.after(100s), 8 * kGiB);
}

TEST(Sizing, BesideStrangersNotEvenChunksInRecentUseStay) {
  for (const Kind kind : {Kind::kAuto, Kind::kGrow}) {
    Scene scene({.kind = kind});
    scene.seen.alone = false;
    scene.mapped = scene.passing_peak = 4 * kGiB;
    EXPECT_EQ(scene.settle(), 4 * kGiB);
    scene.seen.strangers = true;
    EXPECT_EQ(scene.round().give_back, 4 * kGiB);
  }
}

TEST(Sizing, AnUnmovableProcessKeepsNothingMappedAhead) {
  for (const Kind kind : {Kind::kAuto, Kind::kBytes}) {
    Scene scene({.kind = kind, .bytes = 8 * kGiB});
    EXPECT_GT(scene.settle(), 0U);
    scene.seen.only_small_blocks = true;
    EXPECT_EQ(scene.settle(), 0U);
  }
}

TEST(Sizing, ExplicitSizesAreMet) {
  EXPECT_EQ(Scene({.kind = Kind::kBytes, .bytes = 8 * kGiB}).settle(), 8 * kGiB);
  EXPECT_EQ(Scene({.kind = Kind::kBytes, .bytes = 1}).settle(), 32 * kMiB);
  EXPECT_EQ(Scene({.kind = Kind::kBytes, .bytes = 0}).settle(), 0U);
  EXPECT_EQ(Scene({.kind = Kind::kPercent, .percent = 50}).settle(), kFree / 2);
  EXPECT_EQ(Scene({.kind = Kind::kPercent, .percent = 100}).settle(), kFree);
  EXPECT_EQ(Scene({.kind = Kind::kGrow}).settle(), 0U);
}

TEST(Sizing, ASizeBeyondTheCardKeepsTheHeadroom) {
  EXPECT_EQ(Scene({.kind = Kind::kBytes, .bytes = ~std::uint64_t{0}}).settle(), kFree - kCard / 20);
}

TEST(Sizing, AutoClearsTheCardForANeighbourAtOnce) {
  Scene scene({});
  scene.after(1s);
  scene.busy = kGiB;
  scene.passing_peak = 60 * kGiB;
  scene.seen.alone = false;
  EXPECT_TRUE(scene.round().hold_off);
  EXPECT_EQ(scene.mapped, kGiB);
  EXPECT_EQ(scene.settle(), kGiB);
  scene.seen.alone = true;
  EXPECT_GE(scene.settle(), kFree / 100 * 95);
}

TEST(Sizing, AnExplicitSizeStaysBesideANeighbourUntilAsked) {
  Scene scene({.kind = Kind::kBytes, .bytes = 8 * kGiB});
  scene.seen.alone = false;
  EXPECT_EQ(scene.settle(), 8 * kGiB);
  scene.seen.asked = true;
  for (const std::uint64_t step : {256 * kMiB, 512 * kMiB, kGiB}) EXPECT_EQ(scene.round().give_back, step);
  EXPECT_EQ(scene.settle(), 0U);
}

TEST(Sizing, TheHeadroomIsRestored) {
  Scene scene({});
  const std::uint64_t before = scene.settle();
  scene.others = 2 * kGiB;
  EXPECT_TRUE(scene.round().hold_off);
  EXPECT_EQ(scene.mapped, before - 2 * kGiB);
}

TEST(Sizing, TheLeastHeadroomComesEvenFromChunksInRecentUse) {
  Scene scene({});
  scene.mapped = scene.passing_peak = kFree;
  EXPECT_EQ(scene.settle(), kFree - 256 * kMiB);
}

TEST(Sizing, ChunksInRecentUseStayAndColdOnesGo) {
  Scene scene({.kind = Kind::kGrow});
  scene.mapped = 10 * kGiB;
  scene.passing_peak = 4 * kGiB;
  EXPECT_EQ(scene.settle(), 4 * kGiB);
  scene.passing_peak = 0;
  for (int i = 0; i < 45; ++i) scene.round();
  EXPECT_EQ(scene.mapped, 4 * kGiB);
  for (int i = 0; i < 60; ++i) scene.round();
  EXPECT_EQ(scene.mapped, 0U);
}

TEST(Sizing, ManagedMemoryComesOffThePool) {
  for (const config::PoolSetting& setting :
       {config::PoolSetting{}, {.kind = Kind::kBytes, .bytes = 8 * kGiB}}) {
    Scene scene(setting);
    const std::uint64_t before = scene.settle();
    EXPECT_EQ(round_up(scene.budget.surplus(scene.snapshot(), 2 * kGiB), scene.budget.chunk_bytes), 2 * kGiB);
    scene.seen.managed = 2 * kGiB;
    EXPECT_EQ(scene.settle(), before - 2 * kGiB);
  }
}

}  // namespace
}  // namespace hbmshim::pool
