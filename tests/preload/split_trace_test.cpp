// What the trace and the metrics say of splits, held against what the simulated card holds.

#include <cmath>
#include <nlohmann/json.hpp>

#include "tests/preload/support/recorded.h"
#include "tracer/read/analyse.h"

namespace hbmshim::test {
namespace {

class SplitTrace : public TraceTest {
 protected:
  static constexpr size_t kBlock = 2 * kMiB;
  // More than the card has outside the holes.
  static constexpr size_t kLarge = kGiB;

  // On a small card a chunk is a single page, which cannot have a hole.
  void SetUp() override {
    TraceTest::SetUp();
    set({"CUDASIM_DEVICES=16G"});
  }

  // Fills the card, and frees every second block.
  void make_holes() {
    for (const CUdeviceptr block : allocate_all(kBlock)) {
      if (in_pool(block) && block / kBlock % 2 == 0) {
        MUST(cuMemFree(block));
      } else {
        kept_.push_back(block);
      }
    }
  }

  // The trace's sample of the overhead follows with the keeper's next round.
  [[nodiscard]] testing::AssertionResult trace_agrees_with_card() const {
    const auto traced = [&] { return analysed().cards_at_end.at(0).total; };
    if (eventually([&] { return traced() == cudasim_card_bytes(0); })) return testing::AssertionSuccess();
    return testing::AssertionFailure()
           << "the trace has " << traced() << ", the card " << cudasim_card_bytes(0);
  }

  static double metric(const std::string& name) {
    for (const std::string& line : lines_of(output_of({COMMAND, "metrics"}, {kWithoutShim}))) {
      if (line.starts_with("hbmshim_process_" + name + "{")) return std::stod(line.substr(line.rfind(' ')));
    }
    throw std::runtime_error("there is no metric " + name);
  }

  std::vector<CUdeviceptr> kept_;
};

TEST_F(SplitTrace, TheTraceTheMetricsAndTheStatusHaveWhatTheCardGotBack) {
  start();
  make_holes();
  EXPECT_EQ(metric("splits_total"), 0);
  const size_t held_before = cudasim_card_bytes(0);
  const CUdeviceptr large = allocate(kLarge);
  ASSERT_TRUE(in_pool(large));

  const analysis::Pauses pauses = analysed().pauses;
  const size_t chunk = recorded().pool.chunk_bytes;
  EXPECT_GT(pauses.splits, 0);
  EXPECT_EQ(pauses.moved + pauses.freed, pauses.splits * chunk);
  EXPECT_NEAR(2 * pauses.freed, pauses.splits * chunk, 2 * kBlock);
  EXPECT_GE(pauses.freed, held_before + kLarge - cudasim_card_bytes(0));
  EXPECT_GT(pauses.total_ns, 0);
  EXPECT_EQ(pauses.given_up, 0);
  EXPECT_TRUE(trace_agrees_with_card());

  EXPECT_EQ(metric("splits_total"), pauses.splits);
  EXPECT_EQ(metric("split_moved_bytes_total"), pauses.moved);
  EXPECT_EQ(metric("split_freed_bytes_total"), pauses.freed);
  EXPECT_EQ(std::llround(metric("pause_seconds_total") * 1e9), pauses.total_ns);
  const auto status = nlohmann::json::parse(output_of({COMMAND, "status", "--json"}, {kWithoutShim}));
  EXPECT_EQ(status["groups"][0]["devices"][0]["processes"][0]["split_freed_bytes"], pauses.freed);
}

TEST_F(SplitTrace, TheTraceFollowsThePoolBackToWholeChunks) {
  start();
  make_holes();
  MUST(cuMemFree(allocate(kLarge)));
  ASSERT_GT(analysed().pauses.splits, 0);
  for (const CUdeviceptr block : kept_) MUST(cuMemFree(block));
  EXPECT_TRUE(trace_agrees_with_card());

  allocate(16 * kGiB - kLarge / 2);  // for which pieces have to go
  EXPECT_TRUE(trace_agrees_with_card());
}

TEST_F(SplitTrace, NothingIsCountedWithMovingOff) {
  start({"HBMSHIM_MOVE=0"});
  make_holes();
  EXPECT_EQ(try_allocate(kLarge), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_EQ(analysed().pauses.count, 0);
  EXPECT_EQ(metric("pause_seconds_total"), 0);
}

}  // namespace
}  // namespace hbmshim::test
