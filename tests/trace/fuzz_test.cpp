// Damages traces at random. FUZZ_ROUNDS and FUZZ_SEED make a longer or another run.
#include <cstdlib>
#include <random>

#include "tests/trace/trace_test.h"
#include "tools/export/allocation_tracks.h"
#include "tools/export/managed_tracks.h"
#include "tools/export/pprof.h"
#include "tools/html/page.h"
#include "tools/report/diff_text.h"
#include "tools/report/gates.h"
#include "tools/report/report_json.h"
#include "tools/report/report_text.h"
#include "tracer/read/managed.h"
#include "tracer/read/trace_file.h"

namespace hbmshim::test {
namespace {

using Fuzzing = TraceTest;

struct Piece {
  std::uint8_t tag;
  std::string body;  // the time and the fields
};

std::uint64_t number_from_environment(const char* name, std::uint64_t usual) {
  const char* text = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): there is one thread
  return text != nullptr ? std::stoull(text) : usual;
}

std::string number_bytes(std::uint64_t value) {
  std::string bytes(trace::kLongestNumber, '\0');
  bytes.resize(static_cast<std::size_t>(trace::put_number(bytes.data(), value) - bytes.data()));
  return bytes;
}

std::vector<Piece> pieces_of(const std::string& path) {
  std::vector<Piece> pieces;
  analysis::TraceFile file(path);
  for (trace::RawRecord record; file.next(record);) {
    pieces.push_back({record.tag, number_bytes(1000).append(record.fields)});
  }
  return pieces;
}

TraceBuilder every_kind_of_record() {
  TraceBuilder trace;
  const trace::Id module = trace.add(trace::Module{NAMED_LIBRARY, "\xab\xcd\xef\x01\x23\x45\x67\x89"});
  const trace::Origin origin{1, trace.add(trace::NativeStack{{{module, 0x1130}, {0, 5}}}),
                             trace.line(3).python};
  trace.add(trace::PoolOpened{.chunk_bytes = kMiB});
  trace.add(trace::Chunk{});
  trace.add(trace::Mark{1, trace::MarkKind::kRangeBegin, "range"});
  for (std::uint8_t route = 0; route < trace::kRouteCount; ++route)
    trace.allocate(origin, 700, trace::Route{route});
  trace.allocate(trace.line(4), 9, trace::Route::kPinnedHost, trace::kHost);
  trace.add(trace::Counting{.kinds = 0xFF});
  trace.add(trace::Region{.origin = origin, .address = 4096, .bytes = kMiB});
  trace.add(trace::PageEvent{.region = 1, .address = 4096, .amount = 4096, .destination = 0});
  trace.add(trace::Hint{.origin = origin, .region = 1});
  trace.add(trace::RegionEnd{1});
  trace.add(trace::Sample{0, 1, 2, 3});
  trace.add(trace::PagesGone{0, 4096, 8192});
  trace.add(trace::Pause{0, 500, 1, 4096, 8192});
  trace.add(trace::Refusal{origin});
  trace.add(trace::Symbol{{module, 0x1130}, "_Z1fv"});
  trace.add(trace::Cache{origin.native});
  for (int step = 0; step < 10; ++step) {
    trace.add(trace::Step{});
    trace.tensor(origin, 100 << step, trace::TensorKind::kActivations);
  }
  trace.add(trace::Relabel{1, trace::TensorKind::kGradients});
  trace.free_tensor(3);
  trace.add(trace::Raised{origin, 0, 5});
  trace.add(trace::Skipped{0, 7, 2});
  trace.add(trace::DroppedBlocks{origin, trace::Route::kPool, 0, {3, 30, 30}, {1, 10, 10}, {1, 10, 10}});
  trace.add(trace::Thinned{20, 1});
  trace.free(2);
  trace.free(5, trace::FreeCause::kContextEnded);
  trace.add(trace::Mark{1, trace::MarkKind::kRangeEnd});
  return trace;
}

// Lengths and the checksum are mostly made right again, so that the damage reaches the analysis.
std::string damaged(std::vector<Piece> pieces, std::mt19937_64& random) {
  const auto below = [&](std::size_t bound) { return random() % bound; };
  for (std::size_t count = 1 + below(3); count > 0; --count) {
    const std::size_t index = below(pieces.size());
    std::string& body = pieces[index].body;
    const std::size_t place = below(body.size());
    switch (below(7)) {
      case 0:
        body[place] = static_cast<char>(random());
        break;
      case 1:
        body[place] = static_cast<char>(below(4));
        break;
      case 2:
        body.replace(place, 1, number_bytes((std::uint64_t{1} << below(64)) - below(2)));
        break;
      case 3:
        pieces[index].tag = static_cast<std::uint8_t>(below(70));
        break;
      case 4:
        std::swap(pieces[index], pieces[below(pieces.size())]);
        break;
      case 5:
        pieces.insert(pieces.begin() + static_cast<std::ptrdiff_t>(index),
                      Piece(pieces[below(pieces.size())]));
        break;
      default:
        pieces.erase(pieces.begin() + static_cast<std::ptrdiff_t>(index));
    }
  }
  std::string records;
  for (const Piece& piece : pieces)
    records += static_cast<char>(piece.tag) + number_bytes(piece.body.size()) + piece.body;
  if (below(10) == 0) records[below(records.size())] = static_cast<char>(random());
  std::string file = TraceBuilder::file_of(records, static_cast<trace::Ending>(below(5)));
  if (below(20) == 0) file[below(sizeof(trace::Header))] = static_cast<char>(random());
  if (below(10) == 0) file.resize(below(file.size()));
  return file;
}

TEST_F(Fuzzing, GivesAnErrorOrAReportThatAddsUp) {
  const std::string original = save(every_kind_of_record());
  const analysis::Analysis undamaged = analysis::analyse({original});
  const std::vector<std::vector<Piece>> seeds = {pieces_of(original),
                                                 pieces_of(DATA_FOLDER "/version1.hbmtrace")};
  std::mt19937_64 random(number_from_environment("FUZZ_SEED", 1));
  const std::uint64_t rounds = number_from_environment("FUZZ_ROUNDS", 200);
  std::uint64_t read_whole = 0;
  for (std::uint64_t round = 0; round < rounds; ++round) {
    SCOPED_TRACE("round " + std::to_string(round));
    const std::string path = folder_.write("damaged", damaged(seeds[round % 4 == 0 ? 1 : 0], random));
    analysis::ManagedObserver managed;
    html::Page page({.room = round % 2 == 0 ? 8U : 1000U});
    std::string chrome;
    exports::ChromeEvents events([&](std::string_view bytes) { chrome += bytes; });
    exports::AllocationTracks allocation_tracks(events, round % 3 == 0);
    exports::ManagedTracks managed_tracks(events, managed, round % 3 == 0);
    analysis::Analysis result;
    try {
      result =
          analysis::analyse({path}, {.observers = {&managed, &page, &allocation_tracks, &managed_tracks}});
    } catch (const trace::TraceError& error) {
      ASSERT_THAT(error.what(), StartsWith(path + ": "));
      continue;
    }
    read_whole += result.processes.at(0).damage.empty() ? 1 : 0;
    std::uint64_t at_peak = 0;
    for (const auto& site : rank_sites(result.stacks, result.processes, &analysis::Usage::at_peak))
      at_peak += site.amount.bytes;
    ASSERT_EQ(at_peak, result.processes.at(0).device.peak_bytes);

    const report::Style style{.top = round % 3, .whole_stacks = round % 2 == 1};
    std::string text = report_text(result, style) + diff_text(undamaged, result, style);
    for (const std::string& reason : report::judge(result, {1, true}).reasons) text += reason;
    ASSERT_TRUE(std::ranges::none_of(text, [](unsigned char byte) { return byte < ' ' && byte != '\n'; }));
    // It throws for invalid UTF-8.
    ASSERT_THAT(report_json(result, managed, style), StartsWith("{"));

    allocation_tracks.finish(result);
    managed_tracks.finish(result.stacks);
    events.finish();
    ASSERT_TRUE(nlohmann::json::accept(chrome));
    exports::write_pprof(
        result, {}, [](std::string_view bytes) { EXPECT_THAT(std::string(bytes), StartsWith("\x1f\x8b")); });
    if (round % 20 < 2) {
      ASSERT_THAT(page.finish(result, managed), StartsWith("<!DOCTYPE html>"));
    }
  }
  EXPECT_GT(read_whole, rounds / 10);
  EXPECT_LT(read_whole, rounds - rounds / 10);
}

}  // namespace
}  // namespace hbmshim::test
