// What a report says of tensors, of the refusal that ended a job, and of caches that hide their blocks.
#include <filesystem>

#include "tests/trace/trace_test.h"

namespace hbmshim::test {
namespace {

class TensorReport : public TraceTest {
 protected:
  using enum trace::TensorKind;

  TensorReport() {
    trace_.add(trace::Cache{});
    trace_.allocate(cache_, 100 * kMiB);
    trace_.add(trace::Cache{cache_.native});
    trace_.add(trace::Sample{.overhead = 500 * kMiB});
  }

  void step(std::uint64_t activations) {
    trace_.add(trace::Step{});
    trace_.free_tensor(trace_.tensor(model_, activations, kActivations));
  }
  void fail(std::uint64_t bytes) {
    trace_.add(trace::Refusal{.origin = cache_, .requested = bytes, .by_limit = true});
    trace_.add(trace::Raised{model_, 0, bytes, true});
  }

  std::string text() const { return hbmshim({"report", save(trace_)}).output; }
  nlohmann::json process() const {
    return hbmshim({"report", "--json", save(trace_)}).json()["processes"][0];
  }
  std::string topics() const {
    std::string all;
    const nlohmann::json advice = process()["advice"];
    for (const auto& one : advice) all += one["topic"].get<std::string>() + " ";
    return all;
  }

  const std::string modeling_ = folder_.write("modeling.py", "class Mlp:\r\n\t  return up(x)  # \x1b[2J\r\n");
  TraceBuilder trace_{{.host = "node", .pid = 100, .start_unix_ns = UINT64_MAX / 8, .command = {"app"}}};
  const trace::Origin cache_ = trace_.from_library("/gone/libc10_cuda.so", trace_.line(1));
  const trace::Origin model_ =
      trace_.python({{"/env/site-packages/torch/nn/modules/linear.py", "Linear.forward", 9},
                     {"/env/site-packages/models/llama.py", "Mlp.forward", 2},
                     {"/env/site-packages/models/trainer.py", "Trainer.train", 5},
                     {"/app/train.py", "<module>", 30}});
};

TEST_F(TensorReport, OpensOnTheFatalRefusalAndLooksInsideTheUsersLine) {
  std::filesystem::create_directories(folder_.path() + "/root/env/site-packages/models");
  std::filesystem::rename(modeling_, folder_.path() + "/root/env/site-packages/models/llama.py");
  trace_.tensor(trace_.line(3), 60 * kMiB, kWeights);
  trace_.allocate(trace_.from_library("/gone/libnccl.so.2"), 8 * kMiB);
  trace_.add(trace::Refusal{.origin = cache_, .requested = 20 * kMiB});
  trace_.add(trace::Step{});
  trace_.tensor(model_, 39 * kMiB, kActivations);
  fail(30 * kMiB);
  trace_.tensor(trace_.line(40), 512);  // a handler's flag

  const std::string report = hbmshim({"report", "--symbols", "root", save(trace_)}).output;
  EXPECT_THAT(report, StartsWith(R"(pid 100 (node): app
3 tensors, 2 allocations, 0 frees and 2 refusals in 0.0 us

Out of memory: 30.0 MiB on device 0, over the limit, at 0.0 us, in step 1
  PyTorch raised OutOfMemoryError. The process got no more memory.
  asked for by <module> at /app/train.py:30
  in Mlp.forward at models/llama.py:2
    | return up(x)  # \x1b[2J

       SIZE  HELD BY
   60.0 MiB  weights
   39.0 MiB  activations
    1.0 MiB  (free in the framework's cache)
    8.0 MiB  NCCL
  500.0 MiB  (the context and its modules)
  608.0 MiB  in all, as nvidia-smi counts
  The kinds of tensors are inferred from their stacks and lifetimes.

      SIZE  TENSORS  CALL SITE
  60.0 MiB        1  step at /app/train.py:3  [weights]
  39.0 MiB        1  <module> at /app/train.py:30  [activations]
  39.0 MiB        1    Mlp.forward in models/llama.py  [activations]
  39.0 MiB        1      line 2 | return up(x)  # \x1b[2J

Tensors at their peak)"));
  EXPECT_THAT(report, HasSubstr("\nSurvived: 1 refusal of PyTorch's cache"));
  EXPECT_THAT(report, HasSubstr("Never freed, besides the cache: 8.0 MiB in 1 block"));
}

TEST_F(TensorReport, TheOlderKeysCountSegmentsAndNoTensors) {
  trace_.tensor(model_, kMiB);
  const nlohmann::json json = process();
  EXPECT_EQ(json["allocations"], 1);
  EXPECT_EQ(json["peak_bytes"], 100 * kMiB);
  EXPECT_EQ(json["leak_sites"][0]["bytes"], 100 * kMiB);
  EXPECT_EQ(json["libraries"][0], (nlohmann::json{{"name", "PyTorch"}, {"bytes", 100 * kMiB}}));
  EXPECT_EQ(json["tensors"]["peak_bytes"], kMiB);
}

TEST_F(TensorReport, ThePeakIsToldWithHindsightAndARefusalWithout) {
  const trace::Id tensor = trace_.tensor(model_, kMiB, kActivations);
  fail(kGiB);
  trace_.relabel(tensor, kGradients);
  EXPECT_EQ(process()["tensors"]["cards_at_peak"][0]["kinds"]["gradients"], kMiB);
  EXPECT_EQ(process()["last_refusal"]["card"]["kinds"]["activations"], kMiB);
}

TEST_F(TensorReport, SourceIsReadOnlyFromPythonFilesAndSaysIfItMayHaveChanged) {
  TraceBuilder old;
  old.tensor(old.python({{modeling_, "f", 1}}), 2);
  old.tensor(old.python({{folder_.write("secret", "password\n"), "f", 1}}), 1);
  const nlohmann::json sites =
      hbmshim({"report", "--json", save(old)}).json()["processes"][0]["tensors"]["peak_sites"];
  EXPECT_EQ(sites[0]["source"], "class Mlp:  (the file is newer than the trace)");
  EXPECT_EQ(sites[1]["source"], nullptr);
}

TEST_F(TensorReport, ABackwardOperationKeepsItsNameWithoutItsLibrary) {
  const trace::NativeFrame frame{trace_.add(trace::Module{"/gone/libtorch_cpu.so", "id"}), 0x200};
  trace_.add(trace::Symbol{
      frame, "_ZN5torch8autograd9generated11MmBackward05applyEOSt6vectorIN2at6TensorESaIS5_EE"});
  trace_.tensor({1, trace_.add(trace::NativeStack{{{frame.module, 0x100}, frame}}),
                 trace_.add(trace::PythonStack{.gap = trace::PythonGap::kNoPythonThread})},
                kMiB, kGradients);
  EXPECT_THAT(text(), HasSubstr("1  MmBackward0::apply in the backward pass  [gradients]\n"));
}

TEST_F(TensorReport, AdvisesNothingForAJobThatIsJustTooLarge) {
  trace_.tensor(trace_.line(3), 70 * kMiB, kWeights);
  for (std::uint64_t size = 10; size < 29; ++size) step(size * kMiB);
  trace_.tensor(model_, 28 * kMiB, kActivations);
  fail(kMiB);
  EXPECT_EQ(topics(), "");
}

TEST_F(TensorReport, AdvisesOnFreeSpaceUnlessTheSegmentsGrowAlready) {
  trace_.tensor(model_, 60 * kMiB);
  fail(30 * kMiB);
  EXPECT_EQ(topics(), "stranded ");
  trace_.allocate(cache_, 20 * kMiB, trace::Route::kVmm);
  fail(30 * kMiB);
  EXPECT_EQ(topics(), "");
}

TEST_F(TensorReport, AdvisesOnASiteThatGrowsButNotOnAQueueThatIsFull) {
  const trace::Origin origin = trace_.line(8);
  std::vector<trace::Id> kept;
  for (int count = 0; count < 20; ++count) {
    step(kMiB);
    kept.push_back(trace_.tensor(origin, 2 * kMiB));
  }
  EXPECT_THAT(
      text(),
      HasSubstr("Advice: step at /app/train.py:8 has grown by 2.0 MiB a step over the last 18 steps"));
  for (std::size_t oldest = 0; oldest < 5; ++oldest) {
    step(kMiB);
    trace_.free_tensor(kept[oldest]);
    trace_.tensor(origin, 2 * kMiB);
  }
  EXPECT_EQ(topics(), "");
}

TEST_F(TensorReport, AdvisesOnOneBatchFarAboveTheRest) {
  for (const std::uint64_t size : {10, 12, 11, 40, 9, 12, 10}) step(size * kMiB);
  EXPECT_THAT(text(), HasSubstr("Advice: Step 4 needed 40.0 MiB for activations"));
}

TEST_F(TensorReport, BlamesNoBatchForAnotherRequestOrForManyPassesInARow) {
  for (int count = 0; count < 6; ++count) step(kMiB);
  trace_.add(trace::Raised{trace_.line(7), 0, kGiB});
  EXPECT_EQ(topics(), "");
  for (int count = 0; count < 98; ++count) trace_.tensor(model_, kMiB, kActivations);
  fail(kMiB);
  EXPECT_EQ(topics(), "graphs ");
}

TEST_F(TensorReport, AdvisesOnASiteThatGrowsInEveryFourthStep) {
  const trace::Origin origin = trace_.line(8);
  for (int count = 0; count < 43; ++count) {
    step(kMiB);
    if (count % 4 == 0) trace_.tensor(origin, 4 * kMiB);
  }
  EXPECT_THAT(text(), HasSubstr("has grown by 1.0 MiB a step"));
}

TEST_F(TensorReport, AProbeIsSurvivedByAProcessThatEndsWellOrGoesOnMarking) {
  trace_.add(trace::Refusal{.origin = model_, .requested = kGiB});
  const TraceBuilder refused = trace_;
  for (const int status : {0, 1}) {
    (trace_ = refused).add(trace::Exit{status});
    EXPECT_EQ(process()["last_refusal"]["survived"], status == 0);
  }
  for (int count = 0; count < 64; ++count) trace_.add(trace::Mark{1, trace::MarkKind::kInstant, "round"});
  EXPECT_EQ(process()["last_refusal"]["survived"], true);
  fail(kGiB);
  trace_.add(trace::Exit{0});
  EXPECT_EQ(process()["last_refusal"]["survived"], false);
}

TEST_F(TensorReport, OfManyRanksOpensOnTheFirstThatDied) {
  for (const std::int64_t rank : {0, 1, 2}) {
    TraceBuilder one({.host = "node", .pid = 7, .rank = rank});
    const trace::Origin origin = one.line(1);
    one.wait(rank == 1 ? 5 : 9 * rank).add(trace::Raised{origin, 0, kGiB});
    if (rank == 0) one.tensor(origin, kMiB);
    save(one, "rank" + std::to_string(rank) + ".hbmtrace");
  }
  const std::string report = hbmshim({"report", "."}).output;
  EXPECT_THAT(report, HasSubstr("us\n\nOut of memory in rank 1 "));
  EXPECT_THAT(report, HasSubstr("Out of memory in rank 2 (node, pid 7) too"));
  EXPECT_THAT(report, Not(HasSubstr("Out of memory in rank 0")));
}

TEST_F(TensorReport, ACacheThatHidesItsBlocksIsNamedWhereverTheyCountAsLeaked) {
  EXPECT_THAT(text(), Not(HasSubstr("hides")));
  for (const auto& [name, path] : {std::pair("JAX", "/p/site-packages/jax_plugins/xla_cuda_plugin.so"),
                                   {"CuPy", "/p/site-packages/cupy_backends/runtime.so"},
                                   {"PyTorch", "/p/libc10_cuda.so"}}) {
    TraceBuilder hidden;
    hidden.allocate(hidden.from_library(path), kGiB);
    const Run run = hbmshim({"report", "--fail-on-leak", save(hidden)});
    EXPECT_THAT(run.output, HasSubstr(std::string("us\n\nNote: ") + name + "'s cache hides"));
    EXPECT_THAT(run.output, HasSubstr(std::string("1 block; what ") + name + "'s cache keeps is no leak\n"));
    EXPECT_THAT(run.errors, HasSubstr("a cache keeps its blocks until the exit"));
  }
}

TEST_F(TensorReport, ALackOfHostMemoryIsSaidInWords) {
  if (SANITIZED) GTEST_SKIP() << "a sanitizer needs more addresses than any limit leaves";
  for (int count = 0; count < 1'000'000; ++count) trace_.tensor(model_, 512);
  ChildProcess child(
      {"sh", "-c", R"(ulimit -d 30000; exec "$0" report "$1" 2>&1)", BUILT_COMMAND, save(trace_)});
  EXPECT_THAT(child.read_rest(), HasSubstr("there is not enough host memory for these traces"));
  EXPECT_EQ(child.wait(), 125);
}

}  // namespace
}  // namespace hbmshim::test
