// Which region a record belongs to, and what its pages have done.
#include "shim/uvm/region_history.h"

#include <gtest/gtest.h>

#include <random>

#include "shim/base/units.h"
#include "tracer/paging/advice.h"

namespace hbmshim::uvm {
namespace {

using Pieces = std::vector<RegionHistory::Piece>;
constexpr std::uint64_t kBase = std::uint64_t{1} << 40;
constexpr std::uint64_t kMs = 1'000'000;

TEST(RegionHistory, AgreesWithAListOfAllRegionsThereHaveBeen) {
  std::mt19937_64 random(6);  // NOLINT(cert-msc32-c,cert-msc51-cpp): seeded on purpose
  RegionHistory history;
  std::vector<RegionHistory::Region> all;
  for (std::uint64_t step = 1; step <= 500; ++step) {
    const RegionHistory::Region region{step, kBase + random() % 64 * kMiB, (1 + random() % 16) * kMiB,
                                       step * 10 * kMs};
    for (const RegionHistory::Region& old : history.live_in(region.address, region.end())) {
      history.end(old.address, region.since_ns - 1);
      all[old.id - 1].until_ns = region.since_ns - 1;
    }
    history.add(all.emplace_back(region));
  }
  for (const RegionHistory::Region& region : all) {
    const std::uint64_t lifetime = std::min(region.until_ns - region.since_ns, 10'000 * kMs);
    const std::uint64_t address = region.address + random() % (region.bytes - 4096);
    EXPECT_EQ(history.cut(address, 4096, region.since_ns + random() % lifetime),
              (Pieces{{region.id, address, 4096}}));
  }
}

TEST(RegionHistory, AllowsForSkewAndFavoursTheRegionThatIsAboutToBegin) {
  RegionHistory history;
  history.add({1, kBase, kMiB, 10 * kMs});
  history.end(kBase, 20 * kMs);
  history.add({2, kBase, kMiB, 20 * kMs + 500});
  history.end(kBase, 30 * kMs);
  const auto owner = [&](std::uint64_t time_ns) {
    const Pieces pieces = history.cut(kBase, 4096, time_ns);
    return pieces.empty() ? 0 : pieces[0].region;
  };
  EXPECT_EQ(owner(8 * kMs), 0U);
  EXPECT_EQ(owner(10 * kMs - 500), 1U);
  EXPECT_EQ(owner(20 * kMs - 1), 1U);
  EXPECT_EQ(owner(20 * kMs + 1), 2U);
  EXPECT_EQ(owner(30 * kMs + 500), 2U);
  EXPECT_EQ(owner(32 * kMs), 0U);

  EXPECT_EQ(history.forget_one(25 * kMs).value().id, 1U);
  EXPECT_FALSE(history.forget_one(25 * kMs));
  EXPECT_EQ(owner(15 * kMs), 0U);
  EXPECT_EQ(owner(25 * kMs), 2U);
}

TEST(RegionHistory, SharesAPageAmongSmallRegionsAndLosesNoByte) {
  RegionHistory history;
  history.add({1, kBase + 512, 100});
  history.add({2, kBase + 1024, 5000});
  EXPECT_EQ(history.cut(kBase, 65536, 1), (Pieces{{1, kBase, 1024}, {2, kBase + 1024, 65536 - 1024}}));
  EXPECT_EQ(history.cut(kBase + kMiB, 4096, 1), (Pieces{{2, kBase + kMiB, 4096}}));
  EXPECT_EQ(history.cut(kBase + RegionHistory::kBlock, 4096, 1), Pieces());
}

class Advice : public testing::Test {
 protected:
  using enum trace::PageEventKind;

  void add(trace::PageEventKind kind, std::uint64_t amount, trace::Cause cause = trace::Cause::kFault) {
    tally_.add(trace::PageEvent{.kind = kind, .cause = cause, .address = kBase, .amount = amount});
  }
  void round_trips(int count, std::uint64_t bytes, trace::Cause cause = trace::Cause::kFault) {
    for (int trip = 0; trip < count; ++trip) {
      add(kToDevice, bytes, cause);
      add(kToHost, bytes, cause);
    }
  }
  [[nodiscard]] std::string given(bool whole_run = true) const {
    std::string keys;
    for (const paging::Advice& advice : advise(tally_.judge(), coverage_, whole_run))
      keys.append(key_of(advice.kind)).append(" ");
    return keys;
  }

  paging::RegionTally tally_{trace::RegionKind::kAllocation, 64 * kMiB};
  paging::Coverage coverage_{.kinds = 0xff};
};

TEST_F(Advice, TellsAFirstTouchFromBouncing) {
  round_trips(2, 64 * kMiB);
  EXPECT_EQ(given(), "first_touch ");
  round_trips(1, 4096);
  EXPECT_EQ(given(), "bouncing first_touch ");
  round_trips(1, 64 * kMiB);
  EXPECT_EQ(given(), "bouncing ");
}

TEST_F(Advice, IsSilentOnPrefetchesEvictionsAndTrifles) {
  round_trips(5, 64 * kMiB, trace::Cause::kPrefetch);
  round_trips(5, 64 * kMiB, trace::Cause::kEviction);
  round_trips(1, 65536);
  add(kGpuFault, 1);
  EXPECT_EQ(given(), "");
}

TEST_F(Advice, CallsMemoryDeviceOnlyWhenNoAccessCanHaveBeenMissed) {
  EXPECT_EQ(given(), "");
  add(kGpuFault, 9);
  EXPECT_EQ(given(), "device_only ");
  EXPECT_EQ(given(false), "");
  for (const paging::Coverage& holed : {paging::Coverage{.kinds = 0xff, .dropped = 1},
                                        {.kinds = 0xff, .stopped_ns = 1},
                                        {.kinds = 0xff, .host_reads_device = true},
                                        {.kinds = 0xff & ~bit_of(kCpuFault)}}) {
    EXPECT_TRUE(advise(tally_.judge(), holed, true).empty());
  }
  paging::SiteTally site = tally_.judge();
  add(kCpuFault, 1);
  EXPECT_EQ(given(), "");
  EXPECT_TRUE(advise(site += tally_.judge(), coverage_, true).empty());
}

}  // namespace
}  // namespace hbmshim::uvm
