#include "tools/export/page_grid.h"

#include <algorithm>
#include <utility>

namespace hbmshim::exports {

std::optional<trace::PageEvent> page_event_in(const trace::RawRecord& raw) {
  if (raw.tag != trace::PageEvent::kTag) return std::nullopt;
  const auto event = trace::decode<trace::PageEvent>(raw);
  if (static_cast<std::size_t>(event.kind) >= trace::kPageEventKindCount) return std::nullopt;
  return event;
}

void PageGrid::add(const trace::PageEvent& event) {
  const bool is_fault =
      event.kind == trace::PageEventKind::kCpuFault || event.kind == trace::PageEventKind::kGpuFault;
  // The others' amounts are bytes, which go to the rows that they cover.
  while (!is_fault && event.amount >> address_shift_ > most_rows_ && coarsen(false)) {
  }
  std::uint64_t address = event.address;
  for (std::uint64_t left = event.amount; left > 0;) {
    const std::uint64_t part = is_fault ? left : std::min(left, row_bytes() - address % row_bytes());
    Sum& sum = cells_[{event.start_ns >> time_shift_, address >> address_shift_, event.kind}];
    sum = {sum.amount + part, event.region};
    rows_.insert(address >> address_shift_);
    address += part;
    left -= part;
  }
  while (rows_.size() > most_rows_ && coarsen(false)) {
  }
  while (columns() > most_columns_ && coarsen(true)) {
  }
}

void PageGrid::limit(std::size_t most_cells) {
  while (cells_.size() > std::max(most_cells, trace::kPageEventKindCount) &&
         coarsen(columns() >= rows_.size())) {
  }
}

std::uint64_t PageGrid::columns() const {
  return cells_.empty() ? 0 : cells_.rbegin()->first.column - cells_.begin()->first.column + 1;
}

bool PageGrid::coarsen(bool columns) {
  int& shift = columns ? time_shift_ : address_shift_;
  if (shift == 63) return false;
  ++shift;
  rows_.clear();
  for (const auto& [old_place, old_sum] : std::exchange(cells_, {})) {
    Place place = old_place;
    (columns ? place.column : place.row) /= 2;
    Sum& sum = cells_[place];
    sum = {sum.amount + old_sum.amount, old_sum.region};
    rows_.insert(place.row);
  }
  return true;
}

}  // namespace hbmshim::exports
