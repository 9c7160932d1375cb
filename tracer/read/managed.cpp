#include "tracer/read/managed.h"

#include <algorithm>

#include "shim/config/printable.h"
#include "tracer/paging/words.h"

namespace hbmshim::analysis {

std::vector<const ManagedRegion*> ManagedSummary::costliest(std::size_t most) const {
  std::vector<const ManagedRegion*> list;
  list.reserve(regions.size());
  for (const ManagedRegion& region : regions) list.push_back(&region);
  std::ranges::stable_sort(list, paging::costs_more, &ManagedRegion::figures);
  list.resize(std::min(most, list.size()));
  return list;
}

void ManagedObserver::began(Replay& /*replay*/) {
  processes_.emplace_back().coverage.reason = "the program did not run with --uvm";
  tallies_.clear();
  hint_rows_.clear();
}

void ManagedObserver::other(Replay& replay, const trace::RawRecord& raw) {
  ManagedSummary& summary = processes_.back();
  if (raw.tag == trace::PageEvent::kTag) {
    add(decode<trace::PageEvent>(raw));
  } else if (raw.tag == trace::Region::kTag) {
    add(replay, decode<trace::Region>(raw));
  } else if (raw.tag == trace::RegionEnd::kTag) {
    summary.regions[index_of(decode<trace::RegionEnd>(raw).region)].ended_ns = raw.time_ns;
  } else if (raw.tag == trace::Hint::kTag) {
    add(replay, decode<trace::Hint>(raw));
  } else if (raw.tag == trace::Dropped::kTag) {
    summary.coverage.dropped += decode<trace::Dropped>(raw).records;
  } else if (raw.tag == trace::Counting::kTag) {
    auto counting = decode<trace::Counting>(raw);
    counting.reason = config::printable(counting.reason);
    summary.asked = true;
    summary.coverage.note(counting, raw.time_ns);
  }
}

std::size_t ManagedObserver::index_of(std::uint64_t region) const {
  if (region == 0 || region > tallies_.size())
    throw trace::TraceError("a record names a region of managed memory that the trace has not defined");
  return region - 1;
}

void ManagedObserver::add(Replay& replay, const trace::Region& region) {
  ManagedSource source{.kind = std::min(region.kind, trace::RegionKind::kUnknown),
                       .name = config::printable(paging::region_text(region))};
  if (region.kind == trace::RegionKind::kAllocation) source.stack = replay.stack_of(region.origin);
  tallies_.emplace_back(source.kind, region.bytes);
  processes_.back().regions.push_back({std::move(source), region.address, region.bytes, replay.time_ns()});
}

void ManagedObserver::add(Replay& replay, const trace::Hint& hint) {
  ManagedSummary& summary = processes_.back();
  const StackId stack = replay.stack_of(hint.origin);
  tallies_[index_of(hint.region)].add(hint);
  summary.totals.add(hint);
  const auto [row, is_new] = hint_rows_.try_emplace(
      {replay.stacks().stacks[stack].site, hint.kind, hint.advice, hint.location}, summary.hints.size());
  if (is_new) summary.hints.push_back({stack, hint});
  ++summary.hints[row->second].calls;
  summary.hints[row->second].bytes += hint.bytes;
}

void ManagedObserver::add(trace::PageEvent event) {
  if (static_cast<std::size_t>(event.kind) >= trace::kPageEventKindCount) return;
  if (static_cast<std::size_t>(event.cause) >= trace::kCauseCount) event.cause = trace::Cause::kUnknown;
  tallies_[index_of(event.region)].add(event);
  processes_.back().totals.add(event, !event.continues);
}

void ManagedObserver::ended(Replay& replay) {
  ManagedSummary& summary = processes_.back();
  std::map<std::pair<SiteId, std::string>, std::size_t> rows;
  for (std::size_t index = 0; index < tallies_.size(); ++index) {
    summary.regions[index].figures = tallies_[index].figures();
    const ManagedSource& source = summary.regions[index].source;
    const SiteId site = source.stack ? replay.stacks().stacks[*source.stack].site : 0;
    const auto [row, is_new] = rows.try_emplace({site, source.name}, summary.sites.size());
    if (is_new) summary.sites.push_back({source});
    summary.sites[row->second].tally += tallies_[index].judge();
  }
  const bool whole_run = replay.summary().incompleteness().empty();
  for (ManagedSite& site : summary.sites)
    site.advice = paging::advise(site.tally, summary.coverage, whole_run);
  std::stable_sort(summary.sites.begin(), summary.sites.end(), [](const auto& left, const auto& right) {
    return paging::costs_more(left.tally.figures, right.tally.figures);
  });
}

}  // namespace hbmshim::analysis
