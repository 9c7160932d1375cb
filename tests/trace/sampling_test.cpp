// How the page and the exports make a long trace small. tests/viewing looks at the results.
#include <functional>
#include <map>
#include <random>
#include <set>

#include "tests/trace/trace_test.h"
#include "tools/export/fair_share.h"
#include "tools/html/page.h"

namespace hbmshim::test {
namespace {

using Sampling = TraceTest;
using CellBytes = std::array<std::uint64_t, 40>;

struct Walk {
  html::History history;
  std::vector<CellBytes> states;  // after each event
  std::uint64_t peak = 0;
};

constexpr std::uint64_t kPinnedEvent = 1234;

// Time passes in bursts.
Walk random_walk(std::uint64_t seed, std::size_t room) {
  std::mt19937_64 random(seed);
  Walk walk{html::History(room)};
  std::vector<html::Change> alive;
  CellBytes state{};
  for (exports::Level level{.event = 1}; level.event <= 5000; ++level.event) {
    html::Change change{static_cast<html::CellId>(random() % state.size()), 7, 1 + random() % 1000, 1};
    if (random() % 60 < alive.size()) {
      std::swap(alive[random() % alive.size()], alive.back());
      change = alive.back().undone();
      alive.pop_back();
    } else {
      alive.push_back(change);
    }
    state[change.cell] += change.bytes;
    level.live += change.bytes;
    level.time_ns += random() % 100 == 0 ? 1'000'000 : random() % 3;
    level.pinned = level.event == kPinnedEvent;
    walk.history.add(change);
    walk.history.add(level);
    walk.states.push_back(state);
    walk.peak = std::max(walk.peak, level.live);
  }
  return walk;
}

TEST_F(Sampling, TheMomentsThatRemainAreExactAndIncludeThePeakAndTheEnd) {
  for (const std::size_t room : {300, 1000, 5000, 15'000}) {
    SCOPED_TRACE(room);
    Walk walk = random_walk(room, room);
    ASSERT_TRUE(walk.history.limit(room));
    EXPECT_LE(walk.history.size(), room);
    EXPECT_GT(walk.history.size(), room / 8);

    CellBytes state{};
    std::size_t next = 0;
    std::map<std::uint64_t, std::uint64_t> live;  // by event
    for (std::size_t index = 0; index < walk.history.moments().size(); ++index) {
      for (; next < walk.history.ends()[index]; ++next) {
        state[walk.history.changes()[next].cell] += walk.history.changes()[next].bytes;
      }
      const exports::Level& moment = walk.history.moments()[index];
      ASSERT_EQ(state, walk.states[moment.event - 1]);
      live[moment.event] = moment.live;
    }
    EXPECT_THAT(live, testing::Contains(testing::Pair(testing::_, walk.peak)));
    EXPECT_TRUE(live.contains(kPinnedEvent));
    EXPECT_TRUE(live.contains(walk.states.size()));
    EXPECT_EQ(live.size() == walk.states.size(), room == 15'000);
  }
}

TEST_F(Sampling, AnAmendmentHoldsFromItsEventOnEvenIfThatWasJoinedToAnother) {
  Walk walk = random_walk(1, 1000);
  for (std::uint64_t event = 1; event <= walk.states.size(); event += 3) {
    const html::Change change{static_cast<html::CellId>(event % CellBytes().size()), 0, event, 1};
    walk.history.amend(event, change);
    for (std::size_t later = event - 1; later < walk.states.size(); ++later)
      walk.states[later][change.cell] += change.bytes;
  }
  ASSERT_TRUE(walk.history.limit(1000));
  EXPECT_LE(walk.history.size(), 1000);
  ASSERT_GT(walk.history.moments().size(), 10);

  CellBytes state{};
  std::size_t next = 0;
  for (std::size_t index = 0; index < walk.history.moments().size(); ++index) {
    for (; next < walk.history.ends()[index]; ++next)
      state[walk.history.changes()[next].cell] += walk.history.changes()[next].bytes;
    ASSERT_EQ(state, walk.states[walk.history.moments()[index].event - 1]);
  }
}

TEST_F(Sampling, TheHighAndTheLowOfTensorsStayThoughTheCacheNeverChanges) {
  exports::Timeline timeline(50);
  for (exports::Level level{.event = 1, .live = kGiB}; level.event <= 5000; ++level.event) {
    level.tensors[trace::TensorKind::kActivations] = level.event == 1234 ? 9 : level.event == 3210 ? 1 : 5;
    timeline.add(level);
  }
  timeline.limit(50);
  std::set<std::uint64_t> sums;
  for (const exports::Level& level : timeline.levels()) sums.insert(level.tensors.sum());
  EXPECT_EQ(sums, (std::set<std::uint64_t>{1, 5, 9}));
  EXPECT_LE(timeline.levels().size(), 50);
}

TEST_F(Sampling, TheGridKeepsItsSumsAsItCoarsens) {
  std::mt19937_64 random(1);
  exports::PageGrid grid(16, 8);
  std::map<trace::PageEventKind, std::uint64_t> added;
  for (int count = 0; count < 300; ++count) {
    const trace::PageEvent event{
        .kind = static_cast<trace::PageEventKind>(random() % trace::kPageEventKindCount),
        .start_ns = random() % (std::uint64_t{1} << count / 10),
        .address = random() % 3 * kGiB + random() % kMiB,
        .amount = 1 + random() % (4 * kMiB)};
    grid.add(event);
    added[event.kind] += event.amount;
  }
  EXPECT_THAT(grid.columns(), testing::AllOf(testing::Ge(8), testing::Le(16)));
  EXPECT_THAT(grid.rows().size(), testing::AllOf(testing::Ge(4), testing::Le(8)));
  grid.limit(30);
  EXPECT_LE(grid.cells().size(), 30);
  std::map<trace::PageEventKind, std::uint64_t> kept;
  for (const auto& [place, sum] : grid.cells()) kept[place.kind] += sum.amount;
  EXPECT_EQ(kept, added);
}

TEST_F(Sampling, InstantsAreKeptFromAllOverTheTrace) {
  exports::Heaviest<int> kept(4);
  for (int item = 0; item < 32; ++item) kept.offer_evenly(item);
  std::set<int> items;
  for (const auto& entry : kept.entries()) items.insert(entry.item);
  EXPECT_EQ(items, (std::set{0, 8, 16, 24}));
  EXPECT_EQ(kept.left_out(), 28);
}

TEST_F(Sampling, LargeOnesGetTheRoomThatSmallOnesLeave) {
  EXPECT_EQ(exports::fair_share(std::vector<std::size_t>{500, 10, 900}, std::identity(), 100), 45);
  EXPECT_EQ(exports::fair_share(std::vector<std::size_t>{5, 10}, std::identity(), 100), 100);
}

TEST_F(Sampling, APageOfManyRanksGivesUpDetailToKeepItsLimit) {
  const auto page_of = [&](const std::string& path, const html::PageLimits& limits) {
    analysis::ManagedObserver managed;
    html::Page page(limits);
    return page.finish(analysis::analyse({path}, {.observers = {&managed, &page}}), managed);
  };
  std::mt19937_64 random(1);
  for (std::int64_t rank = 0; rank < 8; ++rank) {
    TraceBuilder trace({.rank = rank});
    for (std::uint32_t line = 1; line <= 100; ++line) {
      trace.wait(random() % 1'000'000).allocate(trace.line(line, std::to_string(random())), random() % kGiB);
    }
    save(trace, "ranks/" + std::to_string(rank) + ".hbmtrace");
  }
  const std::string ranks = folder_.path() + "/ranks";
  const std::size_t empty = page_of(save(TraceBuilder()), {}).size();
  const std::size_t limit = empty + (page_of(ranks, {}).size() - empty) / 4;
  EXPECT_LT(page_of(ranks, {.bytes = limit, .room = 8000}).size(), limit);
  EXPECT_THAT([&] { page_of(ranks, {.bytes = empty, .room = 16}); },
              testing::ThrowsMessage<std::length_error>(HasSubstr("8 processes do not fit")));
}

}  // namespace
}  // namespace hbmshim::test
