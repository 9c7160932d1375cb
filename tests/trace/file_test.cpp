#include <sys/stat.h>

#include "tests/trace/trace_test.h"
#include "tracer/read/trace_file.h"

namespace hbmshim::test {
namespace {

using ReadingFiles = TraceTest;

TraceBuilder three_blocks() {
  TraceBuilder trace;
  for (const std::uint64_t bytes : {100, 20, 3}) trace.allocate(trace.line(1), bytes);
  return trace;
}

template <typename Record>
std::string with_record(const Record& record) {
  TraceBuilder trace = three_blocks();
  trace.add(record);
  return trace.bytes();
}

TEST_F(ReadingFiles, NamesWhatIsWrongWithTheHeader) {
  std::string newer = three_blocks().bytes();
  newer[offsetof(trace::Header, version)] = 3;
  EXPECT_EQ(error_of(""), "the file is empty");
  EXPECT_EQ(error_of("{}"), "this is not a trace of hbmshim");
  EXPECT_EQ(error_of(content_of(NAMED_LIBRARY)), "this is not a trace of hbmshim");
  EXPECT_EQ(error_of(three_blocks().bytes().substr(0, 20)), "the trace is truncated inside its header");
  EXPECT_EQ(error_of(newer),
            "the trace has format version 3, and this hbmshim reads up to version 2; use a newer hbmshim");
}

TEST_F(ReadingFiles, RefusesWhatIsNoFileWithoutWaiting) {
  ASSERT_EQ(mkfifo(folder_.place("pipe").c_str(), 0600), 0);
  folder_.write("empty/notes.txt", "");
  EXPECT_EQ(hbmshim({"report", "pipe"}).errors, "hbmshim: error: pipe: this is not a plain file\n");
  EXPECT_THAT(hbmshim({"report", "empty"}).errors, HasSubstr("empty: the folder holds no .hbmtrace file"));
  const Run missing = hbmshim({"report", "missing"});
  EXPECT_EQ(missing.status, 125);
  EXPECT_EQ(missing.errors, "hbmshim: error: missing: cannot be opened: No such file or directory\n");
}

TEST_F(ReadingFiles, ReadsUpToEveryCut) {
  const std::string whole = three_blocks().bytes();
  std::vector<std::uint64_t> peaks;
  for (std::size_t length = sizeof(trace::Header); length < whole.size(); ++length) {
    const analysis::Analysis cut = analysis::analyse({folder_.write("cut", whole.substr(0, length))});
    EXPECT_TRUE(cut.processes.at(0).truncated);
    EXPECT_THAT(cut.warnings.at(0), HasSubstr("truncated"));
    if (peaks.empty() || peaks.back() != cut.processes[0].device.peak_bytes) {
      peaks.push_back(cut.processes[0].device.peak_bytes);
    }
  }
  EXPECT_EQ(peaks, (std::vector<std::uint64_t>{0, 100, 120}));
}

TEST_F(ReadingFiles, IgnoresWhatFollowsTheCommit) {
  const std::string killed = three_blocks().bytes(trace::Ending::kNone) + std::string(5000, '\xff');
  const analysis::ProcessSummary process =
      analysis::analyse({folder_.write("killed", killed)}).processes.at(0);
  EXPECT_EQ(process.device.peak_bytes, 123);
  EXPECT_FALSE(process.lacks_calls());
}

TEST_F(ReadingFiles, NoticesEveryChangedByte) {
  const std::string whole = three_blocks().bytes();
  for (std::size_t place = sizeof(trace::Header); place < whole.size(); ++place) {
    std::string changed = whole;
    changed[place] ^= 0x10;
    EXPECT_THAT(error_of(changed), StartsWith("the trace is corrupt")) << "at byte " << place;
  }
}

TEST_F(ReadingFiles, RefusesRecordsThatCannotBeTrue) {
  const auto expect_error = [&](const auto& record, const char* message) {
    const std::string position = std::to_string(three_blocks().bytes().size());
    EXPECT_EQ(error_of(with_record(record)), "the trace is corrupt at byte " + position + ": " + message);
  };
  expect_error(trace::Allocation{.origin = {.thread = 2}}, "thread 2 is used but not defined");
  expect_error(trace::Allocation{.origin = {.native = 1}}, "native stack 1 is used but not defined");
  expect_error(trace::Refusal{.origin = {.python = 4}}, "Python stack 4 is used but not defined");
  expect_error(trace::PythonStack{{4}}, "Python frame 4 is used but not defined");
  expect_error(trace::NativeStack{{{1, 0x10}}}, "module 1 is used but not defined");
  expect_error(trace::Allocation{.device = -2}, "there is no device -2");
  expect_error(trace::Allocation{.requested = UINT64_MAX}, "the sizes add up to more than 8 EiB");
  expect_error(trace::Allocation{.taken = 1, .spilled = 2}, "more of a block is spilled than it takes");
  expect_error(trace::Free{.age = 3}, "a block is freed that is not alive");
  expect_error(trace::Chunk{}, "a chunk belongs to no pool");
  expect_error(trace::Mark{.name = std::string(trace::RecordReader::kLongestRecord, 'x')},
               "a record is longer than 4 MiB");

  TraceBuilder twice = three_blocks();
  twice.free(2);
  twice.free(2);
  EXPECT_THAT(error_of(twice.bytes()), HasSubstr("a block is freed that is not alive"));
}

TEST_F(ReadingFiles, ReadsTheGoodPartOfADamagedTail) {
  TraceBuilder trace;
  std::vector<std::size_t> ends;
  // Across several reads.
  for (int block = 0; block < 20'000; ++block) {
    trace.allocate(trace.line(1), kMiB);
    if (block % 2'500 == 0) ends.push_back(trace.bytes().size());
  }
  const std::string whole = trace.bytes();
  for (const char fill : {'\0', '\xff'}) {
    for (std::size_t index = 0; index < ends.size(); ++index) {
      for (const std::size_t inside : {0, 5}) {
        const std::size_t good = ends[index] + inside;
        const analysis::Analysis result = analysis::analyse(
            {folder_.write("cut", whole.substr(0, good).append(whole.size() - good, fill))});
        const analysis::ProcessSummary& process = result.processes.at(0);
        EXPECT_TRUE(process.lacks_calls());
        EXPECT_THAT(result.warnings.at(0), HasSubstr("it was read up to there"));
        EXPECT_EQ(process.device.allocations, 2'500 * index + (fill == 0 && inside == 0 ? 0 : 1));
        EXPECT_EQ(process.device.peak_bytes, process.device.allocations * kMiB);
      }
    }
  }
}

class ManyRanks : public TraceTest {
 protected:
  static std::string of_rank(std::int64_t rank) {
    TraceBuilder trace({.host = "node", .pid = 100, .rank = rank});
    trace.allocate(trace.line(1), 1000);
    trace.free(1);
    return trace.bytes();
  }

  void SetUp() override {
    for (const int rank : {0, 2}) folder_.write("job/" + std::to_string(rank) + ".hbmtrace", of_rank(rank));
  }
};

TEST_F(ManyRanks, ABadFileCostsOnlyItsRankAndPassesNoGate) {
  std::string changed = of_rank(1);
  changed[changed.find("node")] = 'm';
  for (const std::string& content : {std::string(), std::string("{}"), std::string(4096, '\0'), changed}) {
    folder_.write("job/1.hbmtrace", content);
    const Run run = hbmshim({"report", "--json", "job"});
    EXPECT_EQ(run.status, 0);
    EXPECT_THAT(run.errors, testing::ContainsRegex("warning: job/1.hbmtrace: .*; it is left out"));
    EXPECT_EQ(run.json()["process_count"], 2);
    EXPECT_EQ(run.json()["allocations"], 2);
    EXPECT_EQ(run.json()["complete"], false);
    EXPECT_EQ(hbmshim({"report", "--fail-on-leak", "job"}).status, 2);
    EXPECT_EQ(hbmshim({"report", "--max-peak", "999", "job"}).status, 1);
    EXPECT_EQ(hbmshim({"report", "--fail-on-leak", "--rank", "0,2", "job"}).status, 0);
    EXPECT_THAT(hbmshim({"report", "--rank", "1", "job"}).errors, HasSubstr("job/1.hbmtrace: "));
    EXPECT_EQ(hbmshim({"report", "--html", "job.html", "job"}).status, 0);
  }
}

TEST_F(ManyRanks, WhatMacOsAddsIsNoTrace) {
  folder_.write("job/._0.hbmtrace", std::string("\0\5\26\7", 4));
  const Run run = hbmshim({"report", "--fail-on-leak", "job"});
  EXPECT_EQ(run.status, 0);
  EXPECT_EQ(run.errors, "");
}

TEST_F(ManyRanks, AMistypedPathIsAnError) { EXPECT_EQ(hbmshim({"report", "job", "jbo"}).status, 125); }

struct UnknownRecord {
  static constexpr std::uint8_t kTag = 200;
  std::string text;
  HBMSHIM_FIELDS(text)
};

struct LongerAllocation {
  static constexpr std::uint8_t kTag = trace::Allocation::kTag;
  trace::Allocation known;
  std::string more;
  HBMSHIM_FIELDS(known, more)
};

TEST_F(ReadingFiles, SkipsWhatANewerWriterAdds) {
  TraceBuilder trace = three_blocks();
  trace.wait(7).add(UnknownRecord{std::string(300'000, '\x80')});  // longer than one read
  trace.wait(2).add(LongerAllocation{{.route = trace::Route{99}, .requested = 4000, .taken = 4096}, "later"});
  const analysis::ProcessSummary process = analyse(trace).processes.at(0);
  EXPECT_EQ(process.device.peak_bytes, 4123);
  EXPECT_EQ(process.peak.time_ns, 9);
}

// The file is the recorder's trace of programs/leaky.cpp on the simulated driver. It is never made anew.
TEST_F(ReadingFiles, ReadsFormatVersion1) {
  const Run run = hbmshim({"report", "--json", DATA_FOLDER "/version1.hbmtrace"});
  const nlohmann::json report = run.json();
  EXPECT_EQ(report["allocations"], 104);
  EXPECT_EQ(report["frees"], 101);
  EXPECT_EQ(report["peak_bytes"], 17 * kMiB);
  EXPECT_EQ(report["leaked_bytes"], 15 * kMiB);
  EXPECT_EQ(report["leak_sites"][0]["module"], "/tmp/example/leaky");
  const nlohmann::json& process = report["processes"][0];
  EXPECT_EQ(process["rank"], 3);
  EXPECT_EQ(process["refusals"][0]["requested_bytes"], 1024 * kGiB);
  EXPECT_EQ(process["cards_at_peak"][0]["limit_bytes"], 2 * kGiB);
}

}  // namespace
}  // namespace hbmshim::test
