#include "tracer/read/mapped_runs.h"

#include "tracer/format/error.h"

namespace hbmshim::analysis {
namespace {

constexpr std::uint64_t kLargestPool = INT64_MAX;

}  // namespace

std::vector<MappedRuns::Change> MappedRuns::follow(const trace::PoolOpened& pool, const trace::Chunk& chunk) {
  using enum trace::ChunkChange;
  if (pool.chunk_bytes == 0) throw trace::TraceError("a chunk belongs to no pool");
  if (chunk.slot >= kLargestPool / pool.chunk_bytes) throw trace::TraceError("a chunk lies beyond 8 EiB");
  const bool comes = chunk.change == kCreated || chunk.change == kMovedIn;
  if (!comes && chunk.change != kGivenBack && chunk.change != kMovedOut) return {};

  const std::uint64_t start = chunk.slot * pool.chunk_bytes;
  std::vector<Change> changes = unmap(start, start + pool.chunk_bytes);
  if (comes) map(start, start + pool.chunk_bytes, changes);
  return changes;
}

std::vector<MappedRuns::Change> MappedRuns::follow(const trace::PagesGone& pages) {
  if (pages.offset > kLargestPool || pages.bytes > kLargestPool - pages.offset)
    throw trace::TraceError("pages lie beyond 8 EiB");
  return unmap(pages.offset, pages.offset + pages.bytes);
}

bool MappedRuns::has(std::uint64_t offset) const {
  const auto next = ends_.upper_bound(offset);
  return next != ends_.begin() && std::prev(next)->second > offset;
}

std::vector<MappedRuns::Change> MappedRuns::unmap(std::uint64_t start, std::uint64_t end) {
  std::vector<Change> changes;
  auto next = ends_.upper_bound(start);
  if (next != ends_.begin() && std::prev(next)->second > start) --next;
  while (next != ends_.end() && next->first < end) {
    const auto [run_start, run_end] = *next;
    next = ends_.erase(next);
    bytes_ -= run_end - run_start;
    changes.push_back({run_start, run_end - run_start, false});
    if (run_start < start) map(run_start, start, changes);
    if (end < run_end) map(end, run_end, changes);
  }
  return changes;
}

void MappedRuns::map(std::uint64_t start, std::uint64_t end, std::vector<Change>& changes) {
  ends_.emplace(start, end);
  bytes_ += end - start;
  changes.push_back({start, end - start, true});
}

}  // namespace hbmshim::analysis
