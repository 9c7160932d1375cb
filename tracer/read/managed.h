// The analysis of `--uvm`: what moved for each allocation and each call site, and what to do about it. To get
// at single events, as a heat map must, decode trace::PageEvent in an observer of your own.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "tracer/paging/advice.h"
#include "tracer/read/replay.h"

namespace hbmshim::analysis {

// Where managed memory comes from: a call site, a variable, or system memory.
struct ManagedSource {
  trace::RegionKind kind = trace::RegionKind::kAllocation;
  std::optional<StackId> stack;  // of an allocation
  std::string name;              // of the others

  // "main at app.cu:12", "__managed__ table", "system memory".
  [[nodiscard]] std::string text(const Stacks& stacks) const {
    return stack ? stacks.own_frame(*stack).text() : name;
  }
};

struct ManagedRegion {
  ManagedSource source;
  std::uint64_t address = 0;
  std::uint64_t bytes = 0;
  std::uint64_t born_ns = 0;
  std::optional<std::uint64_t> ended_ns;
  paging::Figures figures;
};

struct ManagedSite {
  ManagedSource source;  // of its first region
  paging::SiteTally tally;
  std::vector<paging::Advice> advice;
};

// Equal calls from one call site.
struct HintSummary {
  StackId stack = 0;  // of the first
  trace::Hint first;  // for paging::hint_text
  std::uint64_t calls = 0;
  std::uint64_t bytes = 0;
};

struct ManagedSummary {
  bool asked = false;  // the process ran with --uvm
  paging::Coverage coverage;
  paging::Figures totals;
  std::vector<ManagedRegion> regions;  // region n is regions[n - 1]
  std::vector<ManagedSite> sites;      // by the bytes that moved, then by faults
  std::vector<HintSummary> hints;

  // In the order of `sites`.
  [[nodiscard]] std::vector<const ManagedRegion*> costliest(std::size_t most) const;
};

class ManagedObserver final : public Observer {
 public:
  // One for each of Analysis::processes.
  [[nodiscard]] const std::vector<ManagedSummary>& processes() const { return processes_; }

  void began(Replay& replay) override;
  void other(Replay& replay, const trace::RawRecord& raw) override;
  void ended(Replay& replay) override;

 private:
  void add(Replay& replay, const trace::Region& region);
  void add(Replay& replay, const trace::Hint& hint);
  void add(trace::PageEvent event);
  [[nodiscard]] std::size_t index_of(std::uint64_t region) const;

  std::vector<ManagedSummary> processes_;
  std::vector<paging::RegionTally> tallies_;
  std::map<std::tuple<SiteId, trace::HintKind, std::uint32_t, std::int32_t>, std::size_t> hint_rows_;
};

}  // namespace hbmshim::analysis
