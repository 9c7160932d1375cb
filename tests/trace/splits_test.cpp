// Splits and their pauses, in the analysis and in the report.
#include <random>

#include "tests/trace/trace_test.h"
#include "tracer/read/mapped_runs.h"

namespace hbmshim::test {
namespace {

using Splitting = TraceTest;

// Of two chunks of 64 MiB, the first is split around its one block, which is the first allocation.
TraceBuilder with_a_split(std::int64_t rank = -1) {
  TraceBuilder trace({.host = "node", .pid = 100, .rank = rank});
  trace.add(trace::PoolOpened{.chunk_bytes = 64 * kMiB});
  for (const std::uint64_t slot : {0, 1}) trace.add(trace::Chunk{.slot = slot});
  trace.add(trace::Allocation{trace.line(1), trace::Route::kPool, 0, 10 * kMiB, 4 * kMiB, 4 * kMiB});
  trace.add(trace::PagesGone{.offset = 0, .bytes = 10 * kMiB});
  trace.add(trace::PagesGone{.offset = 14 * kMiB, .bytes = 50 * kMiB});
  trace.wait(5'000'000).add(trace::Pause{0, 3'000'000, 1, 4 * kMiB, 60 * kMiB});
  return trace;
}

TEST_F(Splitting, CountsEachPageOfASplitChunkOffOnce) {
  TraceBuilder trace = with_a_split();
  const auto card = [&] { return analyse(trace).processes.at(0).cards_at_end.at(0); };
  EXPECT_EQ(card().total, 68 * kMiB);
  EXPECT_EQ(card().unused_pool, 64 * kMiB);

  trace.free(1);
  trace.add(trace::PagesGone{.offset = 10 * kMiB, .bytes = 4 * kMiB});
  trace.add(trace::Chunk{.slot = 0, .change = trace::ChunkChange::kGivenBack});
  EXPECT_EQ(card().total, 64 * kMiB);
  trace.add(trace::Chunk{.slot = 0});
  EXPECT_EQ(card().total, 128 * kMiB);
  trace.add(trace::Chunk{.slot = 0, .change = trace::ChunkChange::kGivenBack});
  EXPECT_EQ(card().total, 64 * kMiB);
}

TEST_F(Splitting, TheChangesOfRunsAgreeWithAPlainModel) {
  constexpr std::uint64_t kChunk = 16;
  constexpr std::uint64_t kSlots = 4;
  analysis::MappedRuns runs;
  std::vector<int> model(kSlots * kChunk);
  std::vector<int> followed = model;
  std::mt19937 random(1);
  for (int round = 0; round < 2000; ++round) {
    std::vector<analysis::MappedRuns::Change> changes;
    if (random() % 3 == 0) {
      const trace::Chunk chunk{0, random() % kSlots, static_cast<trace::ChunkChange>(random() % 2)};
      changes = runs.follow({.chunk_bytes = kChunk}, chunk);
      std::fill_n(&model[chunk.slot * kChunk], kChunk, chunk.change == trace::ChunkChange::kCreated ? 1 : 0);
    } else {
      const trace::PagesGone pages{0, random() % (model.size() - 5), random() % 5};
      changes = runs.follow(pages);
      std::fill_n(&model[pages.offset], pages.bytes, 0);
    }
    for (const auto& [offset, bytes, comes] : changes) {
      for (std::uint64_t at = offset; at < offset + bytes; ++at) followed.at(at) += comes ? 1 : -1;
    }
    ASSERT_EQ(followed, model);
    ASSERT_EQ(runs.bytes(), std::ranges::count(model, 1));
  }
}

TEST_F(Splitting, RefusesRecordsThatCannotBeTrue) {
  const auto error_after = [&](TraceBuilder trace, const auto& record) {
    trace.add(record);
    return error_of(trace.bytes());
  };
  EXPECT_THAT(error_after(TraceBuilder(), trace::PagesGone{}), HasSubstr("pages belong to no pool"));
  EXPECT_THAT(error_after(with_a_split(), trace::PagesGone{0, 2, UINT64_MAX}), HasSubstr("beyond 8 EiB"));
  EXPECT_THAT(error_after(with_a_split(), trace::Chunk{.slot = kGiB * kGiB}), HasSubstr("beyond 8 EiB"));
  EXPECT_THAT(error_after(with_a_split(), trace::Pause{.device = -1}), HasSubstr("there is no device -1"));
}

TEST_F(Splitting, GetsOneLineOfTheReportIfThereWasAny) {
  EXPECT_THAT(hbmshim({"report", save(TraceBuilder())}).output, Not(HasSubstr("Splits")));
  TraceBuilder trace = with_a_split();
  EXPECT_THAT(hbmshim({"report", save(trace)}).output,
              HasSubstr("\nSplits: 1, which moved 4.0 MiB and gave back 60.0 MiB; paused for 3.0 ms\n\n"));
  trace.add(trace::Pause{.duration_ns = 2'000'000});
  EXPECT_THAT(hbmshim({"report", save(trace)}).output,
              HasSubstr("; paused for 5.0 ms in 2 pauses, the longest 3.0 ms; 1 pause gave up\n\n"));
}

TEST_F(Splitting, IsInTheJsonOfTheJobAndOfEachProcess) {
  TraceBuilder second = with_a_split(1);
  second.add(trace::Pause{.duration_ns = 4'000'000});
  const nlohmann::json json =
      hbmshim({"report", "--json", save(with_a_split(0)), save(second, "two.hbmtrace")}).json();
  EXPECT_EQ(json["splits"], nlohmann::json({{"count", 2},
                                            {"moved_bytes", 8 * kMiB},
                                            {"freed_bytes", 120 * kMiB},
                                            {"pauses", 3},
                                            {"pauses_given_up", 1},
                                            {"pause_ns", 10'000'000},
                                            {"longest_pause_ns", 4'000'000}}));
  EXPECT_EQ(json["processes"][0]["splits"]["pause_ns"], 3'000'000);
  EXPECT_EQ(json["processes"][1]["splits"]["pause_ns"], 7'000'000);
}

}  // namespace
}  // namespace hbmshim::test
