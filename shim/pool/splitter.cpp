#include "shim/pool/splitter.h"

#include <algorithm>

#include "shim/base/log.h"
#include "shim/base/scope_exit.h"
#include "shim/driver/api.h"
#include "text/size.h"

namespace hbmshim::pool {
namespace {

using heap::kPage;

std::vector<Run> between(const std::vector<heap::Range>& holes, const Extent& extent) {
  std::vector<Run> runs;
  std::uint64_t start = extent.offset;
  for (const heap::Range hole : holes) {
    if (hole.start * kPage > start) runs.push_back({start, hole.start * kPage - start});
    start = hole.end() * kPage;
  }
  if (start < extent.end()) runs.push_back({start, extent.end() - start});
  return runs;
}

std::uint64_t bytes_in(std::span<const Run> runs) {
  std::uint64_t bytes = 0;
  for (const Run& run : runs) bytes += run.bytes;
  return bytes;
}

}  // namespace

Splitter::Plan Splitter::plan() {
  std::unique_lock lock(pool_.shared_heap_);
  pool_.heap_.trim();
  const std::vector<heap::Range> holes = pool_.heap_.holes();
  lock.unlock();

  struct Candidate {
    Extent extent;
    std::uint64_t free = 0;
  };
  std::map<std::uint64_t, Candidate> by_offset;
  Plan plan;
  for (const heap::Range hole : holes) {
    for (const Extent& extent : pool_.backing_->extents(hole.start * kPage, hole.size * kPage)) {
      const std::uint64_t free =
          std::min(extent.end(), hole.end() * kPage) - std::max(extent.offset, hole.start * kPage);
      if (extent.pins != 0) {
        plan.pinned_holes += free;
      } else if (extent.place == Place::kCard) {
        by_offset.try_emplace(extent.offset, Candidate{extent}).first->second.free += free;
      }
    }
  }
  for (const auto& [offset, candidate] : by_offset) plan.offsets.push_back(offset);
  std::ranges::stable_sort(plan.offsets, std::greater(), [&](std::uint64_t offset) {
    const Candidate& candidate = by_offset.at(offset);
    return static_cast<double>(candidate.free) / static_cast<double>(candidate.extent.bytes);
  });
  return plan;
}

Status Splitter::split(std::uint64_t offset, SplitFigures& figures, Place place) {
  const std::vector<Extent> found = pool_.backing_->extents(offset, 1);
  if (found.empty() || found.front().pins != 0) return CUDA_SUCCESS;
  const Extent& old = found.front();

  // No block may land in a hole from here on.
  std::unique_lock lock(pool_.shared_heap_);
  const std::vector<heap::Range> holes = pool_.heap_.take_free_pages(old.pages());
  lock.unlock();
  const ScopeExit put_back([&] {
    if (holes.empty() || pool_.backing_->extents(holes.front().start * kPage, 1).empty()) return;
    lock.lock();
    for (const heap::Range hole : holes) pool_.heap_.add_pages(hole);
  });

  const std::vector<Run> live = between(holes, old);
  return place == Place::kCard ? replace(old, live, figures) : replace_off_card(old, live, place, figures);
}

Status Splitter::replace_off_card(const Extent& old, std::span<const Run> live, Place place,
                                  SplitFigures& figures) {
  const std::uint64_t moved = bytes_in(live);
  if (place == old.place && moved == old.bytes) return CUDA_SUCCESS;
  if (place == Place::kHost && !pool_.backing_->host_can_hold(moved)) return CUDA_ERROR_OUT_OF_MEMORY;
  quota::Charge charge = pool_.quota_.charge(0);
  HBMSHIM_TRY(pool_.backing_->replace(old, live, place));
  pool_.update(charge);
  figures += {.splits = 1, .moved = moved, .freed = old.bytes - moved};
  return CUDA_SUCCESS;
}

Status Splitter::replace(const Extent& old, std::span<const Run> live, SplitFigures& figures) {
  const std::uint64_t moved = bytes_in(live);
  quota::Charge charge = pool_.quota_.charge(moved);
  // Only at the end, so that no other member of the group takes the room that the pieces come back to.
  const ScopeExit settle([&] { pool_.update(charge); });
  Status status = charge.status();
  if (status == CUDA_SUCCESS) status = pool_.backing_->replace(old, live, Place::kCard);
  if (status.is_short() && old.place == Place::kCard) {
    if (moved == old.bytes) return CUDA_SUCCESS;  // its holes have been filled since the plan was made
    status = replace_through_host(old, live);
  }
  HBMSHIM_TRY(status);
  figures += {.splits = 1, .moved = moved, .freed = old.bytes - moved};
  return CUDA_SUCCESS;
}

// For a full card or limit, where the old handle has to go before there is room for the pieces. Another
// process can take that room in between. A piece then stays on the host, where it works, if slowly.
Status Splitter::replace_through_host(const Extent& old, std::span<const Run> live) {
  Backing& backing = *pool_.backing_;
  if (!backing.host_can_hold(bytes_in(live))) return CUDA_ERROR_OUT_OF_MEMORY;
  HBMSHIM_TRY(backing.replace(old, live, Place::kHost));
  for (const Extent& piece : backing.extents(old.offset, old.bytes)) {
    const Run whole{piece.offset, piece.bytes};
    const auto bring_back = [&] { return backing.replace(piece, {&whole, 1}, Place::kCard); };
    // Tried twice, since the request that is waiting will take the room.
    if (bring_back() == CUDA_SUCCESS) continue;
    static constinit log::Sparingly message;
    if (const CUresult result = bring_back(); result != CUDA_SUCCESS && message.is_due()) {
      log::warn("%s stay in host memory, where work on them is slow, until the card has room again (%s)",
                size_text(piece.bytes).c_str(), driver::error_name(result));
    }
  }
  return CUDA_SUCCESS;
}

}  // namespace hbmshim::pool
