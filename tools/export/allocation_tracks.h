// Perfetto's tracks for allocations: counters for each device, a track of blocks for each call site,
// refusals, pauses and marks.
#pragma once

#include <cstdint>
#include <map>
#include <utility>

#include "tools/export/chrome_events.h"
#include "tools/export/heaviest.h"
#include "tools/export/marks.h"
#include "tools/export/timeline.h"
#include "tracer/read/replay.h"

namespace hbmshim::exports {

// Perfetto cannot open millions of blocks. So unless `every_event` is set, which writes each as it comes,
// this keeps a bounded choice of them and writes it in finish().
class AllocationTracks : public analysis::Observer {
 public:
  static constexpr std::size_t kMostBlocks = 50'000;
  static constexpr std::size_t kMostLevels = 200'000;  // of all devices together
  static constexpr std::size_t kMostMarks = 20'000;    // of ranges, instants, refusals and pauses, each

  AllocationTracks(ChromeEvents& events, bool every_event) : events_(events), every_event_(every_event) {}

  void began(analysis::Replay& replay) override;
  void allocated(analysis::Replay& replay, const analysis::Block& block) override;
  void freed(analysis::Replay& replay, const analysis::Block& block, const trace::Free& free) override;
  void refused(analysis::Replay& replay, const trace::Refusal& refusal, analysis::StackId stack) override;
  void tensor_allocated(analysis::Replay& replay, const analysis::Block& tensor) override;
  void tensor_freed(analysis::Replay& replay, const analysis::Block& tensor) override;
  void relabelled(analysis::Replay& replay, const analysis::Block& tensor,
                  std::uint32_t usage_before) override;
  void other(analysis::Replay& replay, const trace::RawRecord& raw) override;
  void ended(analysis::Replay& replay) override;
  void finish(const analysis::Analysis& analysis);

 private:
  struct Life {
    std::size_t process = 0;
    analysis::Block block;
    std::uint64_t end_ns = 0;
    bool freed = false;
  };

  struct Refused {
    std::size_t process = 0;
    std::uint64_t time_ns = 0;
    trace::Refusal refusal;
    analysis::StackId stack = 0;
  };

  struct Swapped {
    std::size_t process;
    std::uint64_t end_ns;
    trace::Swap swap;
  };
  struct Paused {
    std::size_t process = 0;
    std::uint64_t end_ns = 0;
    trace::Pause pause;
  };

  struct Counters {
    Timeline timeline{kMostLevels};
    Level written;
  };

  using CountersKey = std::pair<std::size_t, std::int32_t>;  // process and device

  void take(const analysis::Replay& replay, std::int32_t device, const Level& level);
  void take(const analysis::Replay& replay, const Life& life);
  void take(const analysis::Replay& replay, Span span);
  void take(const Paused& paused);
  void count_tensors(const analysis::Replay& replay, const analysis::Block& tensor);
  [[nodiscard]] std::size_t levels_kept() const;
  void share_levels();

  void write(const CountersKey& key, Counters& counters, const Level& level);
  void write(const analysis::Stacks& stacks, const analysis::ProcessSummary& process, const Life& life);
  void write(const analysis::Stacks& stacks, const Refused& refused);
  void write(const analysis::ProcessSummary& process, const Span& span);
  void write(const Paused& paused);
  void write(const Swapped& swapped);

  ChromeEvents& events_;
  bool every_event_;
  Levels levels_;
  OpenRanges open_ranges_;
  std::map<CountersKey, Counters> counters_;
  Heaviest<Life> lives_{kMostBlocks};
  Heaviest<Refused> refusals_{kMostMarks};
  Heaviest<Paused> pauses_{kMostMarks};
  Heaviest<Swapped> swaps_{kMostMarks};
  std::uint64_t pauses_written_ = 0;
  KeptSpans spans_{kMostMarks};
};

}  // namespace hbmshim::exports
