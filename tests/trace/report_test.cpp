#include <sstream>

#include "shim/config/printable.h"
#include "tests/trace/trace_test.h"

namespace hbmshim::test {
namespace {

using Reporting = TraceTest;

TraceBuilder holding(std::uint64_t bytes, std::int64_t rank = -1, const std::string& host = "node") {
  TraceBuilder trace({.host = host, .pid = 100, .rank = rank, .command = {"python", "train.py"}});
  trace.allocate(trace.line(7), bytes);
  return trace;
}

TEST_F(Reporting, PrintsEverySection) {
  TraceBuilder trace = holding(3 * kMiB);
  const trace::Origin inner = trace.python({{"/env/site-packages/torch/nn.py", "linear", 1},
                                            {"/app/model.py", "forward", 20},
                                            {"/app/train.py", "step", 9}});
  trace.add(trace::Mark{1, trace::MarkKind::kRangeBegin, "step"});
  const trace::Id block = trace.wait(2'000'000).allocate(inner, 8 * kMiB, trace::Route::kDriver);
  trace.add(trace::Sample{.fixed = 8 * kMiB, .overhead = 500 * kMiB, .limit = kGiB});
  trace.add(trace::Refusal{.origin = inner, .requested = kGiB, .by_limit = true});
  trace.free(block);
  trace.add(trace::Mark{1, trace::MarkKind::kRangeEnd});
  const trace::Origin backward{
      .thread = 1, .python = trace.add(trace::PythonStack{.gap = trace::PythonGap::kNoPythonThread})};
  trace.add(trace::Allocation{backward, trace::Route::kSpill, 0, 0, 2 * kMiB, 2 * kMiB, kMiB});

  const Run run = hbmshim({"report", save(trace)});
  EXPECT_EQ(run.status, 0);
  EXPECT_EQ(run.errors, "");
  EXPECT_EQ(run.output, R"(pid 100 (node): python train.py
3 allocations, 1 free and 1 refusal in 2.0 ms

Peak: 11.0 MiB at 2.0 ms, in range 'step'
     SIZE  BLOCKS  CALL SITE
  8.0 MiB       1  forward at /app/model.py:20  [program; driver]
                     from step at /app/train.py:9
  3.0 MiB       1  step at /app/train.py:7  [program; pool]

Never freed: 5.0 MiB in 2 blocks
     SIZE  BLOCKS  CALL SITE
  3.0 MiB       1  step at /app/train.py:7  [program; pool]
  2.0 MiB       1  (unknown)  [program; spill]
                     (no Python frames: the thread runs no Python code, as in a backward pass)

Short-lived: 1 block freed within 10.0 ms
     SIZE  BLOCKS  CALL SITE
  8.0 MiB       1  forward at /app/model.py:20  [program; driver]
                     from step at /app/train.py:9

Spilled to host memory: 1.0 MiB over the whole run
     SIZE  BLOCKS  CALL SITE
  1.0 MiB       1  (unknown)  [program; spill]
                     (no Python frames: the thread runs no Python code, as in a backward pass)

The last refusal: 1.0 GiB on device 0, over the limit, at 2.0 ms, in range 'step'
  The process survived it.
  asked for by forward at /app/model.py:20
    from step at /app/train.py:9

       SIZE  HELD BY
   11.0 MiB  program
  500.0 MiB  (the context and its modules)
  511.0 MiB  in all, as nvidia-smi counts; the limit is 1.0 GiB

     SIZE  BLOCKS  ALIVE THEN
  8.0 MiB       1  forward at /app/model.py:20
  3.0 MiB       1  step at /app/train.py:7

By library, at the peak, on device 0 (Test card)
       SIZE  HELD BY
   11.0 MiB  program
  500.0 MiB  (the context and its modules)
  511.0 MiB  in all, as nvidia-smi counts; the limit is 1.0 GiB

Ranges
      PEAK  GROWTH  TIMES    TIME  RANGE
  11.0 MiB       0      1  2.0 ms  step
)");
  EXPECT_THAT(hbmshim({"report", "--stacks", "one.hbmtrace"}).output,
              HasSubstr("linear at /env/site-packages/torch/nn.py:1"));
  EXPECT_THAT(hbmshim({"report", "--top=1", "one.hbmtrace"}).output,
              HasSubstr("3.0 MiB       1  1 more site\n"));
}

TEST_F(Reporting, JoinsRanksAndShowsEach) {
  save(holding(1000, 10, "b"), "job/b/x.hbmtrace");
  save(holding(300, 2, "a"), "job/y.hbmtrace");
  const nlohmann::json all = hbmshim({"report", "job", "job/y.hbmtrace", "--json"}).json();
  EXPECT_EQ(all["allocations"], 2);
  EXPECT_EQ(all["peak_bytes"], 1000);
  EXPECT_EQ(all["leaked_bytes"], 1300);
  EXPECT_EQ(all["peak_sites"].size(), 1);
  EXPECT_EQ(all["peak_sites"][0]["bytes"], 1300);
  EXPECT_EQ(all["processes"][0]["rank"], 2);
  EXPECT_EQ(all["processes"][0]["peak_sites"][0]["bytes"], 300);
  EXPECT_THAT(hbmshim({"report", "job"}).output, HasSubstr("Peak: 1000 B in rank 10 (b, pid 100)"));

  EXPECT_EQ(hbmshim({"report", "--rank", "2", "job", "--json"}).json()["peak_bytes"], 300);
  EXPECT_EQ(hbmshim({"report", "--rank=2,10", "job", "--json"}).json()["process_count"], 2);
  EXPECT_EQ(hbmshim({"report", "--rank=3", "job"}).errors, "hbmshim: error: no trace is of rank 3\n");
  save(holding(1, 2), "job/again.hbmtrace");
  EXPECT_THAT(hbmshim({"report", "job"}).errors, HasSubstr("more than one process has rank 2"));
}

TEST_F(Reporting, FailsAGateOnlyAboveItsLimit) {
  TraceBuilder trace = holding(kMiB);
  const std::string leaky = save(trace, "leaky");
  trace.free(1);
  EXPECT_EQ(hbmshim({"report", "--max-peak=1M", "--fail-on-leak", save(trace)}).status, 0);

  const Run high = hbmshim({"report", "--json", "--max-peak=1048575", leaky});
  EXPECT_EQ(high.status, 1);
  EXPECT_EQ(high.json()["peak_bytes"], kMiB);
  EXPECT_THAT(high.errors, HasSubstr("(1048576 bytes), above --max-peak"));
  const Run leak = hbmshim({"report", "--fail-on-leak", leaky});
  EXPECT_EQ(leak.status, 1);
  EXPECT_THAT(leak.errors, HasSubstr("most of it from step at /app/train.py:7"));

  trace.allocate(trace.line(8), 1, trace::Route::kPinnedHost, trace::kHost);
  EXPECT_THAT(hbmshim({"report", "--fail-on-leak", save(trace)}).errors,
              HasSubstr("1 byte of pinned host memory"));
}

TEST_F(Reporting, PassesNoGateOnATraceThatLacksCalls) {
  TraceBuilder trace = holding(kMiB);
  trace.free(1);
  const std::string whole = trace.bytes();
  for (const std::string& bytes : {whole.substr(0, whole.size() - 1), trace.bytes(trace::Ending::kSizeCap),
                                   trace.bytes(trace::Ending::kWriteFailed)}) {
    folder_.write("part", bytes);
    const Run run = hbmshim({"report", "--json", "part"});
    EXPECT_EQ(run.status, 0);
    EXPECT_EQ(run.json()["complete"], false);
    EXPECT_THAT(run.errors, StartsWith("hbmshim: warning: part: "));
    EXPECT_EQ(hbmshim({"report", "--max-peak=1G", "--fail-on-leak", "part"}).status, 2);
    EXPECT_EQ(hbmshim({"report", "--max-peak=1K", "part"}).status, 1);
  }
  const Run killed =
      hbmshim({"report", "--max-peak=1G", folder_.write("killed", trace.bytes(trace::Ending::kNone))});
  EXPECT_EQ(killed.status, 0);
  EXPECT_THAT(killed.errors, HasSubstr("the process was killed"));
}

TEST_F(Reporting, NamesABadOption) {
  const std::string path = save(holding(1));
  for (const std::string option : {"--top", "--rank", "--pid", "--max-peak", "--short-lived", "--symbols"}) {
    const Run run = hbmshim({"report", option + "=many", path});
    EXPECT_EQ(run.status, 125);
    EXPECT_THAT(run.errors, StartsWith("hbmshim: error: " + option + " is 'many'"));
  }
  EXPECT_THAT(hbmshim({"report", path, "--html", "--json"}).errors, HasSubstr("--html needs a value"));
  EXPECT_THAT(hbmshim({"diff", path}).errors, HasSubstr("give two traces or folders"));
}

TEST_F(Reporting, ShowsProgressOnlyForLargeTraces) {
  TraceBuilder trace = holding(1);
  for (int mark = 0; mark < 9; ++mark) trace.add(trace::Module{.path = std::string(kMiB, 'x')});
  const Run run = hbmshim({"report", "--json", save(trace)});
  EXPECT_THAT(run.errors, HasSubstr("hbmshim: reading 9.0 MiB of traces: 55%\n"));
  EXPECT_EQ(run.json()["allocations"], 1);
}

TEST_F(Reporting, KeepsHostileNamesText) {
  using namespace std::string_literals;
  const std::string name = "</script>\x1b[2J\"\\\n\0\xff\xc3\xe2\x80\xae%s\xc3\xa9"s;
  TraceBuilder trace({name, 1, 0, 0, {name}, name});
  trace.add(trace::Device{0, name, name, 1});
  trace.add(trace::Mark{1, trace::MarkKind::kInstant, name});
  trace.add(trace::Mark{1, trace::MarkKind::kRangeBegin, name});
  const trace::Id module = trace.add(trace::Module{name + ".so", name});
  const trace::Origin origin{1, trace.add(trace::NativeStack{{{module, 1}}}),
                             trace.python({{name, name, 1}}).python};
  trace.allocate(origin, 1);
  trace.add(trace::Refusal{origin});
  trace.add(trace::Mark{1, trace::MarkKind::kRangeEnd});
  folder_.write("job/\x1b[2J\xff.hbmtrace", trace.bytes(trace::Ending::kSizeCap));
  save(holding(0), "job/other.hbmtrace");

  using Words = std::vector<std::string>;
  for (Words arguments :
       {Words{"report", "job", "--fail-on-leak"}, Words{"report", "job", "--stacks", "--rank=0"},
        Words{"diff", "job/other.hbmtrace", "job", "--stacks"}}) {
    const Run run = hbmshim(arguments);
    EXPECT_THAT(run.output, HasSubstr(config::printable(name)));
    std::istringstream lines(run.output + run.errors);
    for (std::string line; std::getline(lines, line);) {
      EXPECT_EQ(line, config::printable(line));
      EXPECT_THAT(line, Not(testing::EndsWith("\"\\")));
    }
    arguments.emplace_back("--json");
    const nlohmann::json json = hbmshim(arguments).json();
    EXPECT_EQ(json[arguments[0] == "diff" ? "sites" : "leak_sites"][0]["function"], config::printable(name));
  }
}

TEST_F(Reporting, ComparesSitesAcrossEditsAndCheckouts) {
  TraceBuilder before;
  TraceBuilder after;
  const auto both = [&](const trace::PythonFrame& old_frame, std::uint64_t old_bytes,
                        const trace::PythonFrame& frame, std::uint64_t bytes) {
    if (old_bytes > 0) before.allocate(before.python({old_frame}), old_bytes);
    if (bytes > 0) after.allocate(after.python({frame}), bytes);
  };
  both({"/a/x.py", "same", 1}, 500, {"/b/x.py", "same", 1}, 500);
  both({"/a/x.py", "same", 2}, 100, {"/b/x.py", "same", 2}, 400);
  both({"/a/x.py", "moved", 10}, 100, {"/b/x.py", "moved", 14}, 120);
  both({"/a/x.py", "dropped", 20}, 70, {"/b/x.py", "added", 20}, 900);
  save(before, "before");
  save(after, "after");
  EXPECT_EQ(hbmshim({"diff", "before", "after"}).output, R"(  BEFORE    AFTER    CHANGE
   770 B  1.9 KiB  +1.1 KiB  peak
   770 B  1.9 KiB  +1.1 KiB  never freed
       4        4         0  device allocations

Changes by call site, largest growth first
  AT PEAK  NEVER FREED  ALLOCATIONS  CALL SITE
   +900 B       +900 B           +1  added at /b/x.py:20  (new)
   +300 B       +300 B            0  same at /b/x.py:2
    +20 B        +20 B            0  moved at /b/x.py:14  (was line 10)
    -70 B        -70 B           -1  dropped at /a/x.py:20  (gone)
)");
  const nlohmann::json sites = hbmshim({"diff", "before", "after", "--json"}).json()["sites"];
  EXPECT_EQ(sites[0]["before"], nullptr);
  EXPECT_EQ(sites[1]["before"]["peak_bytes"], 100);
  EXPECT_EQ(sites[3]["peak_growth_bytes"], -70);
}

}  // namespace
}  // namespace hbmshim::test
