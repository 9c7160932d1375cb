#include "tracer/read/ranges.h"

#include "shim/config/printable.h"

namespace hbmshim::analysis {

RangeSummary& Ranges::named(const std::string& name) {
  const auto [place, added] = by_name_.try_emplace(config::printable(name));
  if (added) place->second.name = place->first;
  return place->second;
}

void Ranges::add(const trace::Mark& mark, std::uint64_t time_ns, std::uint64_t live_bytes) {
  while (!stretches_.empty() && stretches_.back().highest <= highest_since_mark_) stretches_.pop_back();
  stretches_.push_back({stretch_++, highest_since_mark_});
  highest_since_mark_ = live_bytes;

  std::vector<Open>& open = open_[mark.thread];
  if (mark.kind == trace::MarkKind::kInstant) {
    latest_mark_ = &named(mark.name).name;
  } else if (mark.kind == trace::MarkKind::kRangeBegin) {
    open.push_back({&named(mark.name), time_ns, live_bytes, stretch_});
  } else if (mark.kind == trace::MarkKind::kRangeEnd && !open.empty()) {  // a program may end one too many
    const Open range = open.back();
    open.pop_back();
    if (!range.counts) return;
    RangeSummary& summary = *range.summary;
    const auto highest = std::ranges::lower_bound(stretches_, range.first_stretch, {}, &Stretch::number);
    ++summary.count;
    summary.total_ns += time_ns - range.time_ns;
    summary.peak_bytes = std::max(summary.peak_bytes, highest->highest);
    summary.growth_bytes = static_cast<std::int64_t>(static_cast<std::uint64_t>(summary.growth_bytes) +
                                                     live_bytes - range.live_bytes);
  }
}

void Ranges::forget() {
  for (auto& [name, summary] : by_name_) summary = {.name = name};
  for (auto& [thread, open] : open_) {
    for (Open& range : open) range.counts = false;
  }
}

Ranges::Position Ranges::position(trace::Id thread, std::uint64_t time_ns, std::uint64_t step) const {
  const auto open = open_.find(thread);
  const bool in_range = open != open_.end() && !open->second.empty();
  return {time_ns, in_range ? &open->second.back().summary->name : nullptr, latest_mark_, step};
}

Moment Ranges::moment(const Position& position) {
  return {position.time_ns, position.range != nullptr ? *position.range : "",
          position.mark != nullptr ? *position.mark : "", position.step};
}

std::vector<RangeSummary> Ranges::summaries() const {
  std::vector<RangeSummary> ended;
  for (const auto& [name, summary] : by_name_) {
    if (summary.count > 0) ended.push_back(summary);
  }
  std::ranges::stable_sort(ended, std::greater(), &RangeSummary::peak_bytes);
  return ended;
}

}  // namespace hbmshim::analysis
