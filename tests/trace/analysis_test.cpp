#include <map>
#include <random>

#include "tests/trace/trace_test.h"

namespace hbmshim::test {
namespace {

using Analysing = TraceTest;
using BytesByLine = std::map<std::uint32_t, std::uint64_t>;

BytesByLine by_line(const analysis::Analysis& result, analysis::Amount analysis::Usage::*measure) {
  BytesByLine lines;
  for (const analysis::RankedSite& site : rank_sites(result.stacks, result.processes, measure)) {
    lines[result.stacks.frame_of_site(site.site).line] = site.amount.bytes;
  }
  return lines;
}

BytesByLine holders_of(const analysis::Analysis& result, const analysis::RefusalSummary& refusal) {
  BytesByLine lines;
  for (const analysis::Holder& holder : refusal.holders) {
    lines[result.stacks.own_frame(holder.stack).line] = holder.amount.bytes;
  }
  return lines;
}

// The model copies everything at each peak and each refusal, which the analysis cannot afford.
TEST_F(Analysing, AgreesWithAPlainModel) {
  struct Alive {
    trace::Id id;
    std::uint32_t line;
    std::uint64_t bytes;
  };
  for (unsigned seed = 1; seed <= 5; ++seed) {
    std::mt19937 random(seed);
    TraceBuilder trace;
    std::vector<trace::Origin> origins(13);
    for (std::uint32_t line = 1; line < origins.size(); ++line) origins[line] = trace.line(line);
    std::vector<Alive> alive;
    BytesByLine now;
    BytesByLine at_peak;
    std::vector<BytesByLine> at_refusals;
    std::uint64_t live = 0;
    std::uint64_t peak = 0;
    for (std::uint64_t step = 0; step < 4000; ++step) {
      const bool growing = step / 700 % 2 == 0;
      if (alive.empty() || random() % 10 < (growing ? 7U : 3U)) {
        const auto line = static_cast<std::uint32_t>(1 + random() % 12);
        const std::uint64_t bytes = 1 + random() % 9999;
        alive.push_back({trace.allocate(origins[line], bytes), line, bytes});
        now[line] += bytes;
        if ((live += bytes) > peak) std::tie(peak, at_peak) = std::tie(live, now);
      } else {
        std::swap(alive[random() % alive.size()], alive.back());
        trace.free(alive.back().id);
        live -= alive.back().bytes;
        if ((now[alive.back().line] -= alive.back().bytes) == 0) now.erase(alive.back().line);
        alive.pop_back();
      }
      if (random() % 25 != 0) continue;
      trace.add(trace::Refusal{.origin = origins[1], .requested = at_refusals.size()});
      at_refusals.push_back(now);
    }

    const analysis::Analysis result = analyse(trace);
    const analysis::ProcessSummary& process = result.processes.at(0);
    EXPECT_EQ(process.device.peak_bytes, peak);
    EXPECT_EQ(process.device.leaked_bytes, live);
    EXPECT_EQ(process.device.allocations - process.device.frees, alive.size());
    EXPECT_EQ(by_line(result, &analysis::Usage::at_peak), at_peak);
    EXPECT_EQ(by_line(result, &analysis::Usage::leaked), now);
    ASSERT_EQ(process.refusals.size(), analysis::ProcessSummary::kDetailedRefusals + 1);
    EXPECT_EQ(process.refusals.back().requested, at_refusals.size() - 1);
    for (const analysis::RefusalSummary& refusal : process.refusals) {
      EXPECT_EQ(holders_of(result, refusal), at_refusals.at(refusal.requested));
    }
  }
}

TEST_F(Analysing, CountsWhatWentWithItsContextAsNeverFreed) {
  TraceBuilder trace;
  trace.free(trace.allocate(trace.line(1), 100), trace::FreeCause::kContextEnded);
  trace.allocate(trace.line(2), 30);
  const analysis::Analysis result = analyse(trace);
  const analysis::Totals totals = totals_of(result.processes);
  EXPECT_EQ(totals.frees, 0);
  EXPECT_EQ(totals.peak_bytes, 100);
  EXPECT_EQ(totals.leaked_bytes, 130);
  EXPECT_EQ(totals.reclaimed_bytes, 100);
  EXPECT_EQ(by_line(result, &analysis::Usage::short_lived), BytesByLine());
}

TEST_F(Analysing, KeepsPinnedHostMemoryApart) {
  TraceBuilder trace;
  trace.free(trace.allocate(trace.line(1), 5000, trace::Route::kPinnedHost, trace::kHost));
  trace.allocate(trace.line(2), 30);
  const analysis::Analysis result = analyse(trace);
  EXPECT_EQ(result.processes.at(0).device.peak_bytes, 30);
  EXPECT_EQ(result.processes[0].host.peak_bytes, 5000);
  EXPECT_EQ(rank_sites(result.stacks, result.processes, &analysis::Usage::at_peak, analysis::Memory::kHost)
                .at(0)
                .amount.bytes,
            5000);
}

TEST_F(Analysing, CallsABlockShortLivedUpToTheThreshold) {
  TraceBuilder trace;
  for (const std::uint32_t life_ns : {1000U, 1001U}) {
    const trace::Id block = trace.allocate(trace.line(life_ns), 8);
    trace.wait(life_ns).free(block);
  }
  EXPECT_EQ(by_line(analyse(trace, {.short_lived_ns = 1000}), &analysis::Usage::short_lived),
            (BytesByLine{{1000, 8}}));
}

TEST_F(Analysing, JoinsRefusalsInARow) {
  TraceBuilder trace;
  const trace::Refusal refusal{.origin = trace.line(1), .requested = 9};
  for (int times = 0; times < 3; ++times) trace.add(refusal);
  trace.allocate(trace.line(2), 1);
  trace.add(refusal);
  const analysis::ProcessSummary process = analyse(trace).processes.at(0);
  EXPECT_EQ(process.refusal_count, 4);
  ASSERT_EQ(process.refusals.size(), 2);
  EXPECT_EQ(process.refusals[0].times, 3);
}

TEST_F(Analysing, SplitsTheCardSoThatItAddsUp) {
  TraceBuilder trace;
  const auto library = [&](const std::string& name) {
    const trace::Id module = trace.add(trace::Module{.path = "/nowhere/" + name, .build_id = "id"});
    return trace::Origin{.native = trace.add(trace::NativeStack{{{module, 0x100}}})};
  };
  trace.add(trace::PoolOpened{.chunk_bytes = 64 * kMiB});
  for (const std::uint64_t slot : {0, 1, 2}) trace.add(trace::Chunk{.slot = slot});
  trace.add(trace::Chunk{.slot = 2, .change = trace::ChunkChange::kGivenBack});
  trace.add(trace::Chunk{.slot = 1, .change = trace::ChunkChange::kMovedOut});
  trace.add(trace::Chunk{.slot = 5, .change = trace::ChunkChange::kMovedIn});
  trace.allocate(library("libcublasLt.so.13"), 10 * kMiB - 12);
  trace.allocate(library("libnccl.so.2"), 20 * kMiB, trace::Route::kVmm);
  trace.allocate(library("app"), 4 * kMiB, trace::Route::kStreamOrdered);
  trace.add(trace::Allocation{library("app"), trace::Route::kSpill, 0, 0, 8 * kMiB, 8 * kMiB, 6 * kMiB});
  const trace::Id last = trace.allocate(library("app"), kGiB, trace::Route::kManaged);
  trace.add(trace::Sample{.fixed = 24 * kMiB, .reserves = 32 * kMiB, .overhead = 500 * kMiB});
  trace.free(last);
  trace.add(trace::Sample{.fixed = 24 * kMiB, .reserves = 32 * kMiB, .overhead = 600 * kMiB});

  const analysis::ProcessSummary process = analyse(trace).processes.at(0);
  const analysis::CardUse& card = process.cards_at_peak.at(0);
  std::map<std::string, std::uint64_t> libraries;
  for (const analysis::Share& share : card.libraries) libraries[share.name] = share.bytes;
  EXPECT_EQ(libraries,
            (decltype(libraries){{"NCCL", 20 * kMiB}, {"cuBLAS", 10 * kMiB - 12}, {"program", 6 * kMiB}}));
  EXPECT_EQ(card.rounding, 2 * kMiB + 12);
  EXPECT_EQ(card.unused_pool, 118 * kMiB);
  EXPECT_EQ(card.unused_reserves, 28 * kMiB);
  EXPECT_EQ(card.total, (128 + 24 + 32 + 500) * kMiB);
  EXPECT_EQ(card.managed, kGiB);
  EXPECT_EQ(card.spilled, 6 * kMiB);
  EXPECT_EQ(process.cards_at_end.at(0).total, card.total + 100 * kMiB);
}

TEST_F(Analysing, CountsAStreamOrderedBlockWhereItLies) {
  constexpr std::uint64_t kBase = 1024 * kGiB;
  TraceBuilder trace;
  const auto allocate_at = [&](std::uint64_t address, std::uint64_t bytes) {
    trace.add(trace::Allocation{trace.line(1), trace::Route::kStreamOrdered, 0, address, bytes, bytes, 0});
  };
  trace.add(trace::PoolOpened{.base = kBase, .chunk_bytes = 64 * kMiB});
  trace.add(trace::Chunk{.slot = 1});
  allocate_at(kBase + 64 * kMiB, 10 * kMiB);
  allocate_at(kBase - kGiB, 4 * kMiB);
  trace.add(trace::Sample{.reserves = 32 * kMiB});

  const analysis::CardUse card = analyse(trace).processes.at(0).cards_at_end.at(0);
  EXPECT_EQ(card.unused_pool, 54 * kMiB);
  EXPECT_EQ(card.unused_reserves, 28 * kMiB);
  EXPECT_EQ(card.total, 96 * kMiB);
}

TEST_F(Analysing, FollowsNestedRangesAndMarks) {
  using trace::MarkKind;
  TraceBuilder trace;
  const trace::Origin origin = trace.line(1);
  trace.add(trace::Mark{1, MarkKind::kRangeEnd});  // one too many
  trace.add(trace::Mark{1, MarkKind::kInstant, "epoch 1"});
  trace.add(trace::Mark{1, MarkKind::kRangeBegin, "step"});
  trace.add(trace::Mark{1, MarkKind::kRangeBegin, "forward"});
  trace.free(trace.allocate(origin, 900));
  trace.wait(5).add(trace::Mark{1, MarkKind::kRangeEnd});
  trace.add(trace::Mark{1, MarkKind::kRangeBegin, "backward"});
  trace.allocate(origin, 40);
  for (int end = 0; end < 2; ++end) trace.wait(5).add(trace::Mark{1, MarkKind::kRangeEnd});

  const analysis::ProcessSummary process = analyse(trace).processes.at(0);
  EXPECT_EQ(process.peak.range, "forward");
  EXPECT_EQ(process.peak.mark, "epoch 1");
  using Row = std::tuple<std::string, std::uint64_t, std::int64_t, std::uint64_t>;
  std::vector<Row> rows;
  rows.reserve(process.ranges.size());
  for (const auto& range : process.ranges)
    rows.emplace_back(range.name, range.peak_bytes, range.growth_bytes, range.total_ns);
  EXPECT_EQ(rows, (std::vector<Row>{{"forward", 900, 0, 5}, {"step", 900, 40, 15}, {"backward", 40, 40, 5}}));
}

TEST_F(Analysing, ShowsObserversWhatIsAlive) {
  struct Watcher final : analysis::Observer {
    void freed(analysis::Replay& replay, const analysis::Block& block, const trace::Free&) override {
      seen.push_back(block.requested);
      replay.for_each_block([&](const analysis::Block& alive) { seen.push_back(alive.requested); });
    }
    std::vector<std::uint64_t> seen;
  } watcher;
  TraceBuilder trace;
  for (const std::uint64_t bytes : {10, 20, 30}) trace.allocate(trace.line(1), bytes);
  trace.free(2);
  analyse(trace, {.observers = {&watcher}});
  EXPECT_EQ(watcher.seen, (std::vector<std::uint64_t>{20, 10, 30}));
}

}  // namespace
}  // namespace hbmshim::test
