#include "shim/streams/commons.h"

namespace hbmshim::streams {

using heap::kPageGrains;
using heap::Range;

void Commons::add(std::span<const Range> ranges) {
  const std::lock_guard lock(lock_);
  for (const Range range : ranges) grains_.add(range);
  publish();
}

Range Commons::take(std::uint32_t grains) {
  if (bytes() < grains * heap::kGrain) return {};
  const std::lock_guard lock(lock_);
  const heap::SpanId id = grains_.find_any(grains);
  if (id == heap::kNoSpan) return {};
  const Range range{grains_[id].start, std::max(grains, std::min(grains_[id].size, kPageGrains))};
  grains_.remove(range);
  publish();
  return range;
}

Range Commons::extend(Range loan) {
  if (bytes() == 0) return loan;
  const std::lock_guard lock(lock_);
  const auto size_at = [&](std::uint32_t grain) {
    return std::min(grains_[grains_.spans().containing(grain)].size, kPageGrains);
  };
  const std::uint32_t below = size_at(loan.start - 1);
  const std::uint32_t above = size_at(loan.end());
  if (below > 0) grains_.remove({loan.start - below, below});
  if (above > 0) grains_.remove({loan.end(), above});
  publish();
  return {loan.start - below, below + loan.size + above};
}

std::uint64_t Commons::repay(pool::Pool& pool, std::uint64_t keep, std::uint32_t least) {
  const std::lock_guard lock(lock_);
  const std::uint64_t before = bytes();
  std::uint64_t due = saturating_sub(before, keep) / heap::kPage * kPageGrains;
  if (due == 0) return 0;
  std::vector<Range> ranges;
  grains_.visit_free(least, [&](heap::SpanId id) {
    const Range pages = grains_.groups_in(grains_[id]);
    const auto size = static_cast<std::uint32_t>(std::min<std::uint64_t>(pages.size, due));
    if (size > 0) ranges.push_back({pages.end() - size, size});
    return (due -= size) > 0;
  });
  for (const Range range : ranges) {
    grains_.remove(range);
    publish();
    pool.take_back_loan({range.start / kPageGrains, range.size / kPageGrains});
  }
  return before - bytes();
}

}  // namespace hbmshim::streams
