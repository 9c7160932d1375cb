// hbmshim report --since: the peak of what a process has allocated after a mark.
#include "tests/trace/trace_test.h"

namespace hbmshim::test {
namespace {

class SinceMark : public TraceTest {
 protected:
  void mark(const std::string& name = "here") { trace_.add(trace::Mark{1, trace::MarkKind::kInstant, name}); }
  Run report(std::vector<std::string> options = {}, const std::string& mark = "here") const {
    options.insert(options.begin(), {"report", save(trace_), "--since", mark});
    return hbmshim(options);
  }
  nlohmann::json process(const std::string& mark = "here") const {
    return report({"--json"}, mark).json()["processes"][0];
  }

  TraceBuilder trace_;
};

TEST_F(SinceMark, OlderBlocksNeitherCountNorMakeRoomByGoing) {
  mark();
  const trace::Id old = trace_.allocate(trace_.line(1), 100 * kMiB);
  const trace::Id old_tensor = trace_.tensor(trace_.line(1), 50 * kMiB);
  mark();
  trace_.free(old);
  trace_.free_tensor(old_tensor);
  trace_.allocate(trace_.line(2), 3 * kMiB);
  mark("another");
  mark("start");
  trace_.free(trace_.allocate(trace_.line(3), 5 * kMiB));
  trace_.allocate(trace_.line(4), kMiB);
  trace_.allocate(trace_.line(5), kGiB, trace::Route::kPinnedHost, trace::kHost);

  EXPECT_EQ(report().output, R"(Peak since 'here': 8.0 MiB in pid 100 (node)
  reached by step at /app/train.py:3

     SIZE  BLOCKS  CALL SITE
  5.0 MiB       1  step at /app/train.py:3  [program; pool]
  3.0 MiB       1  step at /app/train.py:2  [program; pool]
)");
  EXPECT_EQ(report({"--max-peak", "8M"}).status, 0);
  EXPECT_EQ(report({"--max-peak", std::to_string(8 * kMiB - 1)}).status, 1);
  EXPECT_EQ(process("another")["peak_bytes"], 5 * kMiB);
  EXPECT_EQ(process("start")["peak_bytes"], 150 * kMiB);
}

TEST_F(SinceMark, TensorsStandForTheirSegmentsAndAddUpWithOtherBlocksAtOneMoment) {
  mark();
  const trace::Origin cache = trace_.from_library("/gone/libc10_cuda.so", trace_.line(1));
  trace_.allocate(cache, 100 * kMiB);
  trace_.add(trace::Cache{cache.native});
  trace_.free_tensor(trace_.tensor(trace_.line(2), 10 * kMiB));
  trace_.free(trace_.allocate(trace_.line(3), 9 * kMiB));
  const trace::Id tensor = trace_.tensor(trace_.line(4), 7 * kMiB);
  trace_.free(trace_.allocate(trace_.line(5), 4 * kMiB));
  trace_.relabel(tensor, trace::TensorKind::kGradients);

  const nlohmann::json found = process();
  EXPECT_EQ(found["peak_bytes"], 11 * kMiB);
  EXPECT_EQ(found["reached_by"]["line"], 5);
  ASSERT_EQ(found["tensor_sites"].size(), 1U);
  EXPECT_EQ(found["tensor_sites"][0]["line"], 4);
  EXPECT_EQ(found["tensor_sites"][0]["kinds"]["gradients"], 7 * kMiB);
  ASSERT_EQ(found["peak_sites"].size(), 1U);
  EXPECT_EQ(found["peak_sites"][0]["bytes"], 4 * kMiB);
}

TEST_F(SinceMark, WhatLibrariesKeepIsApartAndWhatTheyFreeCounts) {
  mark();
  const trace::Origin cublas = trace_.from_library("/gone/libcublas.so.13", trace_.line(1));
  trace_.allocate(cublas, 64 * kMiB);
  trace_.tensor(trace_.line(1), 32 * kMiB, trace::TensorKind::kWorkspace);
  EXPECT_EQ(process()["peak_bytes"], 0);
  EXPECT_TRUE(process()["peak_sites"].empty());
  trace_.free(trace_.allocate(cublas, 2 * kMiB));

  EXPECT_EQ(process()["peak_bytes"], 2 * kMiB);
  EXPECT_THAT(report().output, HasSubstr("Not counted: 96.0 MiB"));
}

TEST_F(SinceMark, DroppedEventsAfterTheMarkCanFailAGateButNotPassIt) {
  mark("early");
  trace_.allocate(trace_.line(1), 2 * kMiB);
  trace_.add(trace::Thinned{});
  mark();
  EXPECT_EQ(report({"--max-peak", "1M"}).status, 0);
  EXPECT_EQ(report({"--max-peak", "1M"}, "early").status, 1);
  EXPECT_EQ(report({"--max-peak", "2M"}, "early").status, 2);
  EXPECT_EQ(process("early")["complete"], false);
  EXPECT_THAT(report({}, "gone").errors, HasSubstr("raise --trace-cap"));
}

TEST_F(SinceMark, MistakesAreNamed) {
  trace_.add(trace::Mark{1, trace::MarkKind::kRangeBegin, "here"});
  const Run run = report();
  EXPECT_EQ(run.status, 125);
  EXPECT_THAT(run.errors, HasSubstr("the trace of pid 100 (node) has no mark 'here'"));
  EXPECT_THAT(report({"--fail-on-leak"}, "start").errors, HasSubstr("does not go with"));
}

}  // namespace
}  // namespace hbmshim::test
