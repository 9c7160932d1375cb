#include "tracer/read/analyse.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "shim/base/units.h"
#include "shim/config/printable.h"
#include "tracer/paging/words.h"
#include "tracer/read/process_replay.h"
#include "tracer/read/trace_file.h"
#include "tracer/read/trace_paths.h"

namespace hbmshim::analysis {
namespace {

struct Input {
  std::string path;
  trace::Process process;
  std::uint64_t bytes = 0;
};

struct BadFile {
  std::string path;
  std::string error;

  [[nodiscard]] std::string text() const { return path + ": " + error; }
};

template <typename Work>
void noting_bad_file(const std::string& path, std::vector<BadFile>& bad_files, const Work& work) {
  try {
    work();
  } catch (const trace::TraceError& error) {
    bad_files.push_back({config::printable(path), error.what()});
  }
}

// Says what damage has ended the work, if any.
template <typename Work>
std::string damage_in(const TraceFile& file, const Work& work) {
  try {
    work();
  } catch (const trace::TraceError& error) {
    return "the trace is corrupt at byte " + std::to_string(file.position()) + ": " + error.what();
  }
  return "";
}

// A trace that ends before its first record is that of an unknown process.
Input introduce(const std::string& path) {
  TraceFile file(path);
  Input input{.path = path, .bytes = file.readable_bytes()};
  const std::string damage = damage_in(file, [&] {
    trace::RawRecord record;
    if (!file.next(record)) return;
    if (record.tag != trace::Process::kTag)
      throw trace::TraceError("the first record does not describe a process");
    input.process = decode<trace::Process>(record);
  });
  if (!damage.empty()) throw trace::TraceError(damage);
  input.process.host = config::printable(input.process.host);
  input.process.shim_version = config::printable(input.process.shim_version);
  for (std::string& word : input.process.command) word = config::printable(word);
  return input;
}

template <typename Number>
void keep_only(const std::vector<Number>& wanted, Number trace::Process::*field, const std::string& what,
               std::vector<Input>& inputs, const std::vector<BadFile>& bad_files) {
  if (wanted.empty()) return;
  for (const Number number : wanted) {
    if (std::ranges::none_of(inputs, [&](const Input& input) { return input.process.*field == number; })) {
      throw trace::TraceError("no trace is of " + what + " " + std::to_string(number) +
                              (bad_files.empty() ? "" : "; " + bad_files.front().text()));
    }
  }
  std::erase_if(inputs,
                [&](const Input& input) { return std::ranges::count(wanted, input.process.*field) == 0; });
}

std::vector<Input> select_inputs(const std::vector<std::string>& paths, const Options& options,
                                 std::vector<BadFile>& bad_files) {
  std::vector<Input> inputs;
  for (const std::string& path : trace_paths(paths))
    noting_bad_file(path, bad_files, [&] { inputs.push_back(introduce(path)); });
  keep_only(options.ranks, &trace::Process::rank, "rank", inputs, bad_files);
  keep_only(options.pids, &trace::Process::pid, "pid", inputs, bad_files);
  // All that were asked for have been found among the other files.
  if (!options.ranks.empty() || !options.pids.empty()) bad_files.clear();
  std::ranges::stable_sort(inputs, {}, [](const Input& input) {
    return std::tie(input.process.rank, input.process.host, input.process.pid);
  });
  return inputs;
}

// Traces of two runs in one folder would be summed as if they were one job.
void warn_of_repeated_ranks(Analysis& analysis) {
  const auto repeated =
      std::ranges::adjacent_find(analysis.processes, [](const auto& left, const auto& right) {
        return left.process.rank >= 0 && left.process.rank == right.process.rank;
      });
  if (repeated == analysis.processes.end()) return;
  analysis.warnings.push_back("more than one process has rank " + std::to_string(repeated->process.rank) +
                              "; if they are of different runs, choose with --pid or name the files");
}

void warn_of_dropped_events(Analysis& analysis) {
  const auto thinned = std::ranges::max_element(analysis.processes, {}, &ProcessSummary::whole_from_ns);
  if (thinned == analysis.processes.end() || thinned->whole_from_ns == 0) return;
  analysis.warnings.push_back(
      thinned->path + ": events of the first " + paging::time_text(thinned->whole_from_ns) +
      " were dropped at the size cap; peaks, totals, leaks and the last refusal are exact, but timelines, "
      "ranges, page events" +
      (analysis.short_lived_ns != trace::kShortLivedNs ? ", short-lived blocks" : "") +
      " and the list of refusals are whole only from then on");
}

}  // namespace

Analysis analyse(const std::vector<std::string>& paths, const Options& options) {
  std::vector<BadFile> bad_files;
  const std::vector<Input> inputs = select_inputs(paths, options, bad_files);
  std::uint64_t bytes_in_all = 0;
  for (const Input& input : inputs) bytes_in_all += input.bytes;

  std::uint64_t traced_unix_ns = 0;
  for (const Input& input : inputs) traced_unix_ns = std::max(traced_unix_ns, input.process.start_unix_ns);
  Analysis analysis{.short_lived_ns = options.short_lived_ns,
                    .sources = {options.symbol_folders, traced_unix_ns}};
  Symbolizer symbolizer(options.symbol_folders, analysis.warnings);
  StackTable table(analysis.stacks, symbolizer);
  analysis.processes.reserve(inputs.size());
  std::uint64_t bytes_before = 0;
  for (const Input& input : inputs) {
    noting_bad_file(input.path, bad_files, [&] {
      TraceFile file(input.path);
      file.check_sum();
      ProcessSummary& summary = analysis.processes.emplace_back(ProcessSummary{
          .path = config::printable(input.path), .process = input.process, .ending = file.ending()});
      ProcessReplay replay(summary, analysis.processes.size() - 1, table, options);
      summary.damage = damage_in(file, [&] {
        std::uint64_t next_progress = 0;
        for (trace::RawRecord record; file.next(record);) {
          replay.play(record);
          if (file.position() < next_progress || !options.progress) continue;
          options.progress(bytes_before + std::min(file.position(), input.bytes), bytes_in_all);
          next_progress = file.position() + kMiB;
        }
      });
      summary.truncated = file.truncated() || !summary.damage.empty();
      replay.finish();
      if (const std::string why = summary.incompleteness(); !why.empty()) {
        analysis.warnings.push_back(summary.path + ": " + why +
                                    "; what was alive then counts as never freed");
      }
    });
    bytes_before += input.bytes;
  }
  if (analysis.processes.empty() && !bad_files.empty()) throw trace::TraceError(bad_files.front().text());
  for (const BadFile& file : bad_files) {
    analysis.left_out.push_back(file.path);
    analysis.warnings.push_back(file.text() + "; it is left out");
  }
  warn_of_repeated_ranks(analysis);
  warn_of_dropped_events(analysis);
  return analysis;
}

}  // namespace hbmshim::analysis
