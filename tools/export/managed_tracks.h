// Perfetto's tracks for `--uvm`: running totals, transfers and faults, and the program's hints.
#pragma once

#include <vector>

#include "tools/export/chrome_events.h"
#include "tools/export/heaviest.h"
#include "tools/export/page_grid.h"
#include "tracer/read/managed.h"

namespace hbmshim::exports {

// It must come after `managed`, and after whatever adds the processes to `events`, among the observers.
class ManagedTracks : public analysis::Observer {
 public:
  ManagedTracks(ChromeEvents& events, const analysis::ManagedObserver& managed, bool every_event)
      : events_(events), managed_(managed), every_event_(every_event) {}

  void began(analysis::Replay& replay) override;
  void other(analysis::Replay& replay, const trace::RawRecord& raw) override;
  void ended(analysis::Replay& replay) override;
  void finish(const analysis::Stacks& stacks);

 private:
  static constexpr std::size_t kMostEvents = 50'000;
  static constexpr std::size_t kMostHints = 10'000;
  static constexpr std::size_t kMostSteps = 2048;  // of one running total
  static constexpr std::size_t kMostStepsInAll = 50'000;

  struct Paged {
    std::size_t process = 0;
    trace::PageEvent event;
  };

  struct Hinted {
    std::size_t process = 0;
    std::uint64_t time_ns = 0;
    trace::Hint hint;
    analysis::StackId stack = 0;
  };

  void write(const analysis::Stacks& stacks, const Paged& paged);
  void write(const analysis::Stacks& stacks, const Hinted& hinted);
  void write_totals(std::size_t process);

  ChromeEvents& events_;
  const analysis::ManagedObserver& managed_;
  bool every_event_;
  std::vector<PageGrid> grids_;  // by process
  Heaviest<Paged> paged_{kMostEvents};
  Heaviest<Hinted> hinted_{kMostHints};
  std::uint64_t slices_ = 0;
};

}  // namespace hbmshim::exports
