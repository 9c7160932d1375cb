// What the analysis finds. Every report and export is computed from this, and from following the replay
// that makes it (replay.h). All texts are printable.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "tracer/format/header.h"
#include "tracer/format/records.h"
#include "tracer/read/stacks.h"

namespace hbmshim::analysis {

// Some blocks.
struct Amount {
  std::uint64_t blocks = 0;
  std::uint64_t bytes = 0;    // as requested
  std::uint64_t taken = 0;    // as rounded
  std::uint64_t spilled = 0;  // the part of `taken` that host memory backs
  std::uint64_t pooled = 0;   // the part of `taken` that lies in the pool

  Amount& operator+=(const Amount& other);
  Amount& operator-=(const Amount& other);
  bool operator==(const Amount&) const = default;
};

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

  [[nodiscard]] bool on_host() const { return device == trace::kHost; }
};

struct Share {
  std::string name;
  std::uint64_t bytes = 0;
};

// What a process holds on one card at one moment. The libraries and the next four add up to `total`.
struct CardUse {
  std::int32_t device = 0;
  std::vector<Share> libraries;  // as requested, largest first
  std::uint64_t rounding = 0;
  std::uint64_t unused_pool = 0;
  std::uint64_t unused_reserves = 0;  // of stream-ordered pools and graphs
  std::uint64_t overhead = 0;
  std::uint64_t total = 0;  // nvidia-smi's figure for the process
  bool estimated = false;   // the overhead is not NVML's figure

  std::uint64_t managed = 0;  // these two are not in `total`
  std::uint64_t spilled = 0;
  std::uint64_t limit = 0;  // 0: none
};

// When something happened.
struct Moment {
  std::uint64_t time_ns = 0;  // since the start of the process's trace
  std::string range;          // the innermost one open on the calling thread, if any
  std::string mark;           // the latest instant mark, if any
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
  std::uint64_t times = 1;  // the same call, refused again with nothing allocated or freed in between

  Amount alive;                 // on that device
  std::vector<Holder> holders;  // its largest sites, largest first
  CardUse card;                 // empty for host memory
};

// All ranges of one name that ended.
struct RangeSummary {
  std::string name;
  std::uint64_t count = 0;
  std::uint64_t total_ns = 0;
  std::uint64_t peak_bytes = 0;   // the most device bytes alive in the process during any of them
  std::int64_t growth_bytes = 0;  // alive at the end less alive at the beginning, summed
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

// The sum of some trace::Pause.
struct Pauses {
  std::uint64_t count = 0;
  std::uint64_t given_up = 0;  // those without a split
  std::uint64_t total_ns = 0;
  std::uint64_t longest_ns = 0;
  std::uint64_t splits = 0;
  std::uint64_t moved = 0;
  std::uint64_t freed = 0;

  Pauses& operator+=(const trace::Pause& pause);
  Pauses& operator+=(const Pauses& other);
};

// The sum of some trace::Swap.
struct Swaps {
  std::uint64_t swapped = 0;
  std::uint64_t suspended = 0;
  std::uint64_t returned = 0;
  std::uint64_t stayed = 0;
  std::uint64_t copied_out = 0;
  std::uint64_t not_copied = 0;
  std::uint64_t copied_in = 0;
  std::uint64_t moving_ns = 0;
  std::uint64_t held_ns = 0;
  std::uint64_t most_pinned = 0;
  std::string last_obstacle;

  Swaps& operator+=(const trace::Swap& swap);
  Swaps& operator+=(const Swaps& other);
};

struct ProcessSummary {
  std::string path;  // of the trace
  trace::Process process;
  std::vector<trace::Device> devices;
  std::vector<trace::Thread> threads;  // thread n is threads[n - 1]

  trace::Ending ending = trace::Ending::kNone;
  bool truncated = false;  // the file ends early, or was read only up to `damage`
  std::string damage;
  std::uint64_t events = 0;
  std::uint64_t duration_ns = 0;

  Totals device;
  Totals host;
  Moment peak;  // when device.peak_bytes was first reached
  std::vector<Usage> usages;
  std::vector<CardUse> cards_at_peak;
  std::vector<CardUse> cards_at_end;
  std::uint64_t refusal_count = 0;
  std::vector<RefusalSummary> refusals;  // the first kDetailedRefusals, and the last
  std::vector<RangeSummary> ranges;
  Pauses pauses;
  Swaps swaps;

  static constexpr std::size_t kDetailedRefusals = 100;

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
};

}  // namespace hbmshim::analysis
