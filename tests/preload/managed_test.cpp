// `--uvm`, driven by the simulated CUPTI.
#include "tracer/read/managed.h"

#include <dlfcn.h>

#include <csignal>
#include <filesystem>

#include "shim/ledger/report.h"
#include "tests/preload/support/shim_test.h"
#include "tracer/paging/words.h"
#include "tracer/read/analyse.h"

namespace hbmshim::test {
namespace {

testing::AssertionResult says(const std::string& text, const std::string& part) {
  if (text.find(part) != std::string::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "no \"" << part << "\" in:\n" << text;
}

class Uvm : public ShimTest {
 protected:
  using Words = std::vector<std::string>;
  using enum trace::PageEventKind;

  void SetUp() override {
    ShimTest::SetUp();
    set({"HBMSHIM_UVM=1", "HBMSHIM_TRACE=" + path("traces"), "CUDASIM_DEVICES=1G,1G"});
  }

  static Words playing(Words scenes) {
    scenes.insert(scenes.begin(), MANAGED_PROGRAM);
    return scenes;
  }

  analysis::ManagedSummary read() {
    analysis::ManagedObserver observer;
    stacks_ = analysis::analyse({path("traces")}, {.observers = {&observer}}).stacks;
    return observer.processes().at(0);
  }

  analysis::ManagedSummary play(const Words& scenes, const Settings& settings = {}) {
    std::filesystem::remove_all(path("traces"));
    output_of(playing(scenes), settings);
    return read();
  }

  static std::string summary_of(const Words& scenes, Settings settings = {}) {
    settings.insert(settings.end(), {"HBMSHIM_TRACE", "HBMSHIM_LOG_FILE"});
    return output_of(playing(scenes), settings);
  }

  [[nodiscard]] std::string report() const {
    return output_of({COMMAND, "report", path("traces")}, {kWithoutShim});
  }
  [[nodiscard]] std::string json() const {
    std::string text = output_of({COMMAND, "report", "--json", path("traces")}, {kWithoutShim});
    std::erase_if(text, [](char letter) { return letter == ' ' || letter == '\n'; });
    return text;
  }

  analysis::Stacks stacks_;
};

TEST_F(Uvm, CountsARoundTripToTheByte) {
  const auto managed = play({"context", "scratch", "round_trip"});
  ASSERT_EQ(managed.regions.size(), 2U);
  const paging::Figures& figures = managed.regions[1].figures;
  EXPECT_EQ(figures[kToDevice].amount, 67108864U);
  EXPECT_EQ(figures[kToHost].amount, 67108864U);
  EXPECT_EQ(figures[kToDevice].events, 4096U);
  EXPECT_EQ(figures[kToDevice].caused_by(trace::Cause::kSpeculation), 32 * kMiB);
  EXPECT_EQ(figures[kToDevice].caused_by(trace::Cause::kPrefetch), 0U);
  EXPECT_EQ(figures[kGpuFault].amount, 5U);
  EXPECT_EQ(figures[kCpuFault].amount, 1U);
  EXPECT_TRUE(managed.regions[1].ended_ns);
  EXPECT_EQ(managed.regions[0].figures.moved_bytes(), 0U);
  EXPECT_TRUE(says(managed.sites[0].source.text(stacks_), "round_trip"));
  EXPECT_EQ(logged(), 0U);

  EXPECT_TRUE(says(report(), "To the GPU    67,108,864 bytes in 4096 transfers"));
  EXPECT_TRUE(says(json(), R"("to_host":{"bytes":67108864,"transfers":4096,"ns":4096000,)"));
}

TEST_F(Uvm, GivesLateRecordsToWhatWasThereAtTheirTime) {
  const auto managed = play({"context", "reuse"});
  ASSERT_EQ(managed.regions.size(), 3U);
  for (size_t life = 0; life < 3; ++life)
    EXPECT_EQ(managed.regions[life].figures[kToDevice].caused_by(trace::Cause::kPrefetch), (life + 1) * kMiB);
  ASSERT_EQ(managed.sites.size(), 1U);
  EXPECT_TRUE(managed.sites[0].advice.empty());
}

TEST_F(Uvm, KeepsEveryKindAndCauseApartAlsoAfterAReset) {
  const auto managed = play({"context", "bounce", "reset"});
  const paging::Figures& figures = managed.regions.at(0).figures;
  for (const auto kind : {kThrashing, kThrottling, kRemoteMap}) EXPECT_EQ(figures[kind].events, 1U);
  EXPECT_EQ(figures[kThrashing].ns, 0U);
  EXPECT_EQ(figures[kThrottling].ns, 1000U);
  EXPECT_EQ(figures[kBetweenDevices].caused_by(trace::Cause::kAccessCounters), 4096U);
  EXPECT_EQ(figures[kToHost].caused_by(trace::Cause::kEviction), 8192U);
  EXPECT_TRUE(managed.regions[0].ended_ns);
}

TEST_F(Uvm, VariablesAndSystemMemoryHaveRowsOfTheirOwn) {
  const auto rows = [&](const Settings& settings) {
    std::string text;
    for (const auto& site : play({"context", "strangers"}, settings).sites)
      text += site.source.name + " " + std::to_string(site.tally.figures.moved_bytes()) + "; ";
    return text;
  };
  const std::string variables = "__managed__ variables 8192; __managed__ managed_\\x1btable 4096; ";
  EXPECT_EQ(rows({"CUDASIM_ATTRIBUTES=88=1"}), "system memory 12288; " + variables);
  EXPECT_EQ(rows({}), "unknown memory 12288; " + variables);
}

TEST_F(Uvm, RecordsEveryFormOfPrefetchAndAdvice) {
  const auto managed = play({"context", "hints"});
  Words calls;
  for (const auto& hint : managed.hints)
    calls.push_back(paging::hint_text(hint.first) + " " + std::to_string(hint.bytes));
  EXPECT_EQ(calls, (Words{"prefetch to the host 1", "prefetch to device 0 2", "advise SetReadMostly 3",
                          "advise SetPreferredLocation for the host 4", "prefetch to device 0 30",
                          "prefetch to the host 40", "discard and prefetch to device 0 10", "discard 30"}));
  EXPECT_EQ(managed.regions.at(0).figures.prefetch_calls, 6U);
  EXPECT_TRUE(says(report(), "advise SetReadMostly"));
}

TEST_F(Uvm, EachPieceOfAdviceNamesItsLineInTheReportAndAtExit) {
  const Words scenes = {"context", "round_trip", "bounce", "scratch", "fork"};
  play(scenes);
  const std::string summary = summary_of(scenes);
  for (const std::string& text : {report(), summary}) {
    for (const auto& [title, function] : {std::pair("Faults do the work of a prefetch", "round_trip"),
                                          {"Pages bounce between CPU and GPU", "bounce"},
                                          {"This need not be managed", "scratch"}}) {
      EXPECT_TRUE(says(text, title + std::string(": (anonymous namespace)::") + function + "() at "));
    }
    EXPECT_TRUE(says(text, "managed_program.cpp:"));
    EXPECT_TRUE(says(text, "Faults moved 64.0 MiB to the GPU and 64.0 MiB to the host."));
  }
  EXPECT_EQ(summary.rfind("hbmshim["), summary.find("hbmshim[")) << "only one process may print:\n"
                                                                 << summary;
  EXPECT_TRUE(says(json(), R"("kind":"device_only")"));
}

TEST_F(Uvm, TheSummaryNeedsNoCommand) {
  std::filesystem::copy_file(SHIM, path("libhbmshim.so"));
  const std::string preloads = "LD_PRELOAD=" + path("libhbmshim.so");
  EXPECT_TRUE(says(summary_of({"context", "round_trip"}, {preloads}), "at managed_program+0x"));
  EXPECT_TRUE(says(summary_of({"context"}), "no managed memory was used"));
}

TEST_F(Uvm, ShowsDroppedRecordsAndThenTrustsNoAbsence) {
  const Words scenes = {"context", "scratch", "drop"};
  const auto managed = play(scenes);
  EXPECT_EQ(managed.coverage.dropped, 3U);
  EXPECT_TRUE(managed.sites.at(0).advice.empty());
  for (const std::string& text : {report(), summary_of(scenes)})
    EXPECT_TRUE(says(text, "CUPTI dropped 3 records"));
  EXPECT_TRUE(says(json(), R"("dropped_records":3)"));
}

TEST_F(Uvm, NoticesALossThatCuptiDoesNotReport) {
  EXPECT_EQ(play({"context", "lose_fault"}).coverage.dropped, 1U);
  EXPECT_EQ(play({"context", "round_trip", "profile"}).coverage.dropped, 0U);
}

TEST_F(Uvm, TheLedgerFollowsAndAKillLosesNothingThatWasCollected) {
  ChildProcess child(playing({"context", "round_trip", "drop", "pause"}), {"HBMSHIM_GROUP=job"});
  ASSERT_EQ(child.read_line(), "paused");
  EXPECT_TRUE(eventually([&] {
    std::string why_not;
    const auto group = ledger::read_group(path("run"), "job", why_not);
    return group.value().cards.at(0).members.at(0).paging == ledger::Paging{64 * kMiB, 64 * kMiB, 6, 3};
  }));
  child.signal(SIGKILL);
  child.wait();
  EXPECT_EQ(read().totals.moved_bytes(), 128 * kMiB);
}

TEST_F(Uvm, SaysOnceWhyItCannotCountAndShowsNoZeros) {
  const std::pair<std::string, std::string> troubles[] = {
      {"HBMSHIM_CUPTI=" + path("none.so"), "none.so: cannot open shared object file"},
      {"HBMSHIM_CUPTI=libm.so.6", "lacks cupti"},
      {"CUPTISIM_VERSION=140000", "has version 140000"},
      {"CUPTISIM_HELD=1", "a profiler already holds CUPTI"},
      {"CUPTISIM_REFUSED=all", "NOT_SUPPORTED_ON_DEVICE"}};
  size_t warnings = 0;
  for (const auto& [setting, reason] : troubles) {
    const auto managed = play({"context", "round_trip", "context"}, {setting});
    EXPECT_FALSE(managed.coverage.collected());
    EXPECT_TRUE(says(managed.coverage.reason, reason));
    EXPECT_EQ(logged(reason), 1U);
    EXPECT_EQ(logged(), ++warnings);
  }
  for (const std::string& text : {report(), summary_of({"context", "round_trip"}, {"CUPTISIM_HELD=1"})}) {
    EXPECT_TRUE(says(text, "Migrations and faults: unavailable"));
    EXPECT_FALSE(says(text, "To the GPU"));
  }
  EXPECT_TRUE(says(json(), R"("to_device":null)"));
}

TEST_F(Uvm, CountsTheKindsThatThePlatformHas) {
  const auto managed = play({"context", "bounce"}, {"CUPTISIM_REFUSED=5"});
  EXPECT_EQ(managed.totals[kThrottling].events, 1U);
  EXPECT_TRUE(says(report(), "Thrashing     unavailable"));
  EXPECT_TRUE(says(json(), R"("thrashing":null)"));
}

TEST_F(Uvm, ATraceWithoutItHasNoFiguresOfManagedMemory) {
  EXPECT_FALSE(play({"context", "round_trip"}, {"HBMSHIM_UVM=0"}).asked);
  EXPECT_TRUE(says(report(), "--uvm"));
  EXPECT_TRUE(says(json(), R"("managed":null)"));
}

TEST_F(Uvm, LeavesCuptiToAProfilerThatComesLater) {
  for (const char* profiler : {"profile", "profile_by_lookup"}) {
    const auto managed = play({"context", "round_trip", profiler});
    EXPECT_EQ(managed.totals.moved_bytes(), 128 * kMiB);
    EXPECT_TRUE(says(managed.coverage.caveat(), "a profiler took over"));
  }
  EXPECT_EQ(logged("no longer counted"), 2U);
}

TEST_F(Uvm, WhatCameAfterAProfilerIsUnavailableAndNotZero) {
  const auto managed = play({"context", "profile", "round_trip"});
  EXPECT_TRUE(managed.coverage.has(trace::PageEventKind::kToDevice));
  EXPECT_FALSE(managed.coverage.has(trace::PageEventKind::kToDevice, managed.sites.at(0).tally.figures));
}

TEST_F(Uvm, LeavesCuptiToAProfilerThatCameFirst) {
  EXPECT_FALSE(play({"profile"}).coverage.collected());
  EXPECT_EQ(logged("a profiler already holds CUPTI"), 1U);
}

TEST_F(Uvm, AClientOutsideTheGlobalScopeReachesItsCupti) {
  EXPECT_EQ(dlsym(RTLD_DEFAULT, "cuptiSubscribe"), nullptr);
  void* client = dlopen(CUPTI_CLIENT, RTLD_NOW | RTLD_LOCAL);
  ASSERT_NE(client, nullptr);
  const auto subscribe = reinterpret_cast<int (*)()>(dlsym(client, "subscribe_to_cupti"));
  start();
  EXPECT_EQ(subscribe(), 0);
  EXPECT_EQ(subscribe(), 39);
}

TEST_F(Uvm, FindsCuptiInAToolkitOrAWheel) {
  const std::pair<std::string, std::string> homes[] = {
      {"CUDA_HOME", "extras/CUPTI/lib64/libcupti.so.13"},
      {"VIRTUAL_ENV", "lib/python3.12/site-packages/nvidia/cu13/lib/libcupti.so.13"},
      {"PYTHONPATH", "nvidia/cuda_cupti/lib/libcupti.so.12"}};
  set({"CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX", "HBMSHIM_LOG=info"});
  for (const auto& [variable, rest] : homes) {
    const std::filesystem::path home = path(variable + "[*]");
    std::filesystem::create_directories((home / rest).parent_path());
    std::filesystem::copy_file(SIMULATOR_FOLDER "/libcupti.so.13", home / rest);
    Puppet({hiding("libcupti.so.13"), variable + "=" + home.string()}).run("start");
    EXPECT_EQ(logged("counting migrations and faults with " + (home / rest).string()), 1U) << variable;
  }
}

}  // namespace
}  // namespace hbmshim::test
