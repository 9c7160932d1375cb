#include "tools/html/view.h"

#include <algorithm>
#include <numeric>

#include "shim/base/units.h"

namespace hbmshim::html {
namespace {

// The map shows a block at the page in which it starts.
constexpr std::uint64_t kPageBytes = 2 * kMiB;
constexpr std::size_t kMostTimelineLevels = 40'000;
constexpr std::size_t kMostRows = 20'000;

}  // namespace

View::View(std::size_t process, std::int32_t device, std::size_t room)
    : process_(process), device_(device), history_(room), timeline_(kMostTimelineLevels) {}

void View::allocated(const analysis::Usage& usage, const analysis::Block& block,
                     const exports::Level& level) {
  const CellId row = cell(Kind::kRow, block.usage);
  cells_[row].most = std::max(cells_[row].most, usage.live.bytes);
  history_.add(Change{row, 0, block.requested, 1});
  if (block.is_pooled) {
    history_.add(Change{cell(Kind::kPage, block.address / kPageBytes), row, block.taken, 1});
  }
  advance(level);
}

void View::freed(const analysis::Block& block, const exports::Level& level) {
  const CellId row = cell(Kind::kRow, block.usage);
  history_.add(Change{row, 0, block.requested, 1}.undone());
  if (block.is_pooled) {
    history_.add(Change{cell(Kind::kPage, block.address / kPageBytes), row, block.taken, 1}.undone());
  }
  advance(level);
}

CellId View::tensor_row(const analysis::TensorUsage& usage, const analysis::Block& tensor) {
  const CellId row = cell(Kind::kTensorRow, tensor.usage);
  cells_[row].family = static_cast<Family>(usage.kind);
  cells_[row].most = std::max(cells_[row].most, usage.live.bytes);
  return row;
}

void View::tensor_allocated(const analysis::TensorUsage& usage, const analysis::Block& tensor,
                            const exports::Level& level) {
  births_[tensor.id] = level.event;
  history_.add(Change{tensor_row(usage, tensor), 0, tensor.requested, 1});
  advance(level);
}

void View::tensor_freed(const analysis::Block& tensor, const exports::Level& level) {
  births_.erase(tensor.id);
  history_.add(Change{cell(Kind::kTensorRow, tensor.usage), 0, tensor.requested, 1}.undone());
  advance(level);
}

void View::relabelled(const analysis::TensorUsage& usage, const analysis::Block& tensor,
                      std::uint32_t usage_before) {
  const std::uint64_t birth = births_.at(tensor.id);
  history_.amend(birth, Change{cell(Kind::kTensorRow, usage_before), 0, tensor.requested, 1}.undone());
  history_.amend(birth, Change{tensor_row(usage, tensor), 0, tensor.requested, 1});
}

// A stack may turn out to be a cache's after its first segments, and one whose blocks were all dropped from
// the trace has had no event.
void View::ended(const analysis::ProcessSummary& process) {
  births_ = decltype(births_)();
  for (std::size_t index = 0; index < process.usages.size(); ++index) {
    const analysis::Usage& usage = process.usages[index];
    if (usage.device != device_) continue;
    const CellId row = cell(Kind::kRow, index);
    cells_[row].family = usage.is_segment ? kSegments : kBlocks;
  }
}

void View::refused(const analysis::ProcessSummary& process, std::optional<trace::Route> route,
                   exports::Level level) {
  if (!process.last_refusal) return;
  const analysis::LastRefusal& refusal = *process.last_refusal;
  Refused* const last =
      refusals_.empty() || process.has_survived(refusals_.back().number) ? nullptr : &refusals_.back();
  if (last == nullptr) first_unsurvived_ = level.event;
  if (last != nullptr && last->event + last->times == level.event && last->stack == refusal.stack &&
      last->requested == refusal.requested && last->route == route) {
    ++last->times;
    last->number = refusal.number;
  } else {
    if (refusals_.size() > analysis::ProcessSummary::kDetailedRefusals) {
      history_.unpin(refusals_.back().event);
      refusals_.pop_back();
    }
    refusals_.push_back({level.event, level.time_ns, refusal.stack, refusal.requested, route,
                         refusal.by_limit, refusal.number});
    level.pinned = true;
  }
  advance(level);
}

void View::remapped(const trace::PoolOpened& pool, const trace::Chunk& chunk, const exports::Level& level) {
  remap(pool, mapped_.follow(pool, chunk));
  advance(level);
}

void View::remapped(const trace::PoolOpened& pool, const trace::PagesGone& pages,
                    const exports::Level& level) {
  remap(pool, mapped_.follow(pages));
  advance(level);
}

void View::remap(const trace::PoolOpened& pool, const std::vector<analysis::MappedRuns::Change>& runs) {
  for (const analysis::MappedRuns::Change& run : runs) {
    const Change change{cell(Kind::kChunk, (pool.base + run.offset) / kPageBytes), 0, run.bytes, 1};
    history_.add(run.comes ? change : change.undone());
  }
}

void View::paused(const trace::Pause& pause, const exports::Level& level) {
  pause_totals_ += pause;
  pauses_.offer(static_cast<double>(pause.duration_ns), {level.event, level.time_ns, pause});
  advance(level);
}

void View::advance(const exports::Level& level) {
  history_.add(level);
  exports::Level unpinned = level;
  unpinned.pinned = false;
  timeline_.add(unpinned);
}

CellId View::cell(Kind kind, std::uint64_t key) {
  constexpr std::size_t kRun = 256;
  auto& run =
      cell_ids_.try_emplace(key / kRun << 3 | static_cast<std::uint64_t>(kind), kRun, kNoCell).first->second;
  CellId& id = run[key % kRun];
  if (id == kNoCell) {
    id = static_cast<CellId>(cells_.size());
    cells_.push_back({.kind = kind, .key = key});
  }
  return id;
}

void View::limit(std::size_t room) {
  limit_rows(std::clamp<std::size_t>(room / 8, 1, kMostRows));
  // A map that cannot fit goes first, or it would take the moments with it.
  const auto of_map = static_cast<std::size_t>(std::ranges::count_if(cells_, &Cell::of_map));
  if (of_map > room) drop_map();
  if (!history_.limit(room)) drop_map();
  timeline_.limit(room / 8);
  pauses_.limit(room / 32 + 1);
  // The last refusal is the one that ended the job.
  const std::size_t most_refusals = room / 32 + 1;
  if (refusals_.size() > most_refusals) {
    refusals_.erase(refusals_.begin() + static_cast<std::ptrdiff_t>(most_refusals) - 1, refusals_.end() - 1);
  }
}

void View::limit_rows(std::size_t most) {
  std::vector<CellId> rows;
  for (CellId id = 0; id < cells_.size(); ++id) {
    if (cells_[id].is_row()) rows.push_back(id);
  }
  if (rows.size() <= most) return;
  std::sort(rows.begin(), rows.end(),
            [&](CellId one, CellId other) { return cells_[one].most > cells_[other].most; });

  std::vector<CellId> targets(cells_.size());
  std::iota(targets.begin(), targets.end(), 0);
  for (std::size_t rank = most; rank < rows.size(); ++rank) {
    const Family family = cells_[rows[rank]].family;
    const CellId others = cell(Kind::kOtherRows, family);
    cells_[others].family = family;
    targets[rows[rank]] = others;
    cells_[rows[rank]].kind = Kind::kGone;
  }
  history_.merge_cells(targets);
}

void View::drop_map() {
  std::vector<CellId> targets(cells_.size());
  for (CellId id = 0; id < cells_.size(); ++id) {
    const bool of_map = cells_[id].of_map();
    targets[id] = of_map ? kNoCell : id;
    if (of_map) cells_[id].kind = Kind::kGone;
    map_dropped_ = map_dropped_ || of_map;
  }
  history_.merge_cells(targets);
}

}  // namespace hbmshim::html
