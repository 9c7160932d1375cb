// What the analysis finds. Every report and export is computed from this, and from following the replay
// that makes it (replay.h). All texts are printable.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tracer/format/header.h"
#include "tracer/format/moves.h"
#include "tracer/holdings/card_use.h"
#include "tracer/read/source_text.h"
#include "tracer/read/stacks.h"

namespace hbmshim::analysis {

// What one stack did on one route and one device of one process.
struct Usage {
  StackId stack = 0;
  trace::Route route = trace::Route::kPool;
  std::int32_t device = 0;  // or trace::kHost

  Amount allocated;
  Amount live;         // now during the replay, and afterwards at the end of the trace
  Amount at_peak;      // of the process's device bytes, or for host memory of its host bytes; set at the end
  Amount leaked;       // never freed by the program: `live` at the end, plus `reclaimed`; set at the end
  Amount reclaimed;    // went with its context
  Amount short_lived;  // freed within Options::short_lived_ns
  bool is_segment = false;  // of a cache that reports its tensors

  [[nodiscard]] bool on_host() const { return device == trace::kHost; }
};

// When something happened.
struct Moment {
  std::uint64_t time_ns = 0;  // since the start of the process's trace
  std::string range;          // the innermost one open on the calling thread, if any
  std::string mark;           // the latest instant mark, if any
  std::uint64_t step = 0;     // of training, from 1; 0 if none has begun
};

struct Holder {
  StackId stack = 0;  // the one that holds most, of its site's
  Amount amount;      // of the whole site
};

struct RefusalSummary {
  Moment moment;
  StackId stack = 0;
  trace::Route route = trace::Route::kPool;
  std::int32_t device = 0;
  std::uint64_t requested = 0;
  bool by_limit = false;
  std::uint64_t times = 1;   // the same call, refused again with nothing allocated or freed in between
  bool by_cache = false;     // asked for by a cache that reports its tensors
  std::uint64_t number = 0;  // for ProcessSummary::has_survived

  Amount alive;                 // on that device
  std::vector<Holder> holders;  // its largest sites, largest first
  CardUse card;                 // empty for host memory
};

// The last of a process's refusals and of the OutOfMemoryErrors that PyTorch raised in it.
struct LastRefusal {
  Moment moment;
  StackId stack = 0;
  std::int32_t device = 0;
  std::uint64_t requested = 0;
  bool is_raised = false;
  std::optional<bool> by_limit;  // none if PyTorch gave up without asking CUDA
  bool for_activation = false;
  std::uint64_t number = 0;
  CardUse card;  // empty for host memory
};

// All ranges of one name that ended.
struct RangeSummary {
  std::string name;
  std::uint64_t count = 0;
  std::uint64_t total_ns = 0;
  std::uint64_t peak_bytes = 0;   // the most device bytes alive in the process during any of them
  std::int64_t growth_bytes = 0;  // alive at the end less alive at the beginning, summed
};

// The tensors of one stack and one kind on one device.
struct TensorUsage {
  StackId stack = 0;
  std::int32_t device = 0;
  trace::TensorKind kind = trace::TensorKind::kOther;

  Amount live;
  Amount at_peak;     // of the process's tensors; set at the end
  Amount at_refusal;  // the last; set at the end

  // Its latest run of steps at whose start it never had fewer tensors than at the start before.
  struct Growth {
    Amount at_first;
    Amount at_last;
    std::uint64_t first_step = 0;
    std::uint64_t last_step = 0;
    std::uint64_t rises = 0;
  } growth;
};

struct TensorSummary {
  std::uint64_t count = 0;
  std::uint64_t live_bytes = 0;
  std::uint64_t peak_bytes = 0;
  Moment peak;
  std::vector<TensorUsage> usages;
  std::vector<CardUse> cards_at_peak;
  std::vector<RangeSummary> ranges;
  std::uint64_t steps = 0;
  std::vector<Amount> activations;  // how far they rose in each of the last steps; set at the end
  bool pytorch_is_watched = false;
};

// Of device memory, or of pinned host memory. Bytes are as requested.
struct Totals {
  std::uint64_t allocations = 0;
  std::uint64_t frees = 0;  // by the program
  std::uint64_t allocated_bytes = 0;
  std::uint64_t peak_bytes = 0;
  std::uint64_t leaked_bytes = 0;     // never freed by the program
  std::uint64_t reclaimed_bytes = 0;  // the part of that which went with its context
};

using trace::Pauses;
using trace::Swaps;

struct ProcessSummary {
  std::string path;  // of the trace
  trace::Process process;
  std::vector<trace::Device> devices;
  std::vector<trace::Thread> threads;  // thread n is threads[n - 1]

  trace::Ending ending = trace::Ending::kNone;
  bool truncated = false;  // the file ends early, or was read only up to `damage`
  std::string damage;
  std::uint64_t events = 0;
  std::uint64_t dropped_events = 0;
  std::uint64_t whole_from_ns =
      0;  // before this, only what some peak, a refusal or a later time has need of is left
  std::uint64_t duration_ns = 0;

  Totals device;
  Totals host;
  Moment peak;  // when device.peak_bytes was first reached
  std::vector<Usage> usages;
  std::vector<CardUse> cards_at_peak;
  std::vector<CardUse> cards_at_end;
  std::uint64_t refusal_count = 0;
  std::vector<RefusalSummary> refusals;  // the first kDetailedRefusals, and the last
  std::optional<LastRefusal> last_refusal;
  std::uint64_t last_survived = 0;
  std::uint64_t raised_count = 0;
  TensorSummary tensors;
  std::vector<RangeSummary> ranges;
  Pauses pauses;
  Swaps swaps;

  static constexpr std::size_t kDetailedRefusals = 100;

  // Whether the process went on to get memory after the refusal of that number.
  [[nodiscard]] bool has_survived(std::uint64_t number) const { return number <= last_survived; }
  [[nodiscard]] bool ended_by_refusal() const { return last_refusal && !has_survived(last_refusal->number); }
  // "rank 3 (node1, pid 4711)" or "pid 4711 (node1)".
  [[nodiscard]] std::string label() const;
  // Whether the process may have made calls that the trace does not hold.
  [[nodiscard]] bool lacks_calls() const;
  // Why the trace ends before the process's exit, as a phrase; empty if it does not.
  [[nodiscard]] std::string incompleteness() const;
};

Pauses pauses_of(std::span<const ProcessSummary> processes);
Swaps swaps_of(std::span<const ProcessSummary> processes);

struct Analysis {
  Stacks stacks;
  std::vector<ProcessSummary> processes;  // by rank, then host, then pid
  std::vector<std::string> left_out;      // the paths of files that could not be read
  std::vector<std::string> warnings;
  std::uint64_t short_lived_ns = 0;
  SourceText sources;
};

}  // namespace hbmshim::analysis
