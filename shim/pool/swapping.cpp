#include "shim/pool/swapping.h"

#include <algorithm>

#include "shim/pool/splitter.h"

namespace hbmshim::pool {

std::uint64_t Swapping::give_back_idle() {
  const std::uint64_t before = pool_.backing_->bytes(Place::kCard);
  pool_.hold_off();
  pool_.give_back_locked(Pool::kEverything);
  return before - pool_.backing_->bytes(Place::kCard);
}

std::vector<Extent> Swapping::at(Place place) const {
  std::vector<Extent> found = pool_.backing_->extents(0, pool_.address_bytes_);
  // One that is swapped must come back whatever has become of it.
  std::erase_if(found, [&](const Extent& extent) {
    return extent.place != place || (place != Place::kSwapped && (extent.pins & ~heap::kSecondMapping) != 0);
  });
  return found;
}

std::vector<heap::Range> Swapping::holes() const {
  std::unique_lock lock(pool_.shared_heap_);
  std::vector<heap::Range> found = pool_.heap_.holes();
  lock.unlock();
  std::ranges::sort(found, {}, &heap::Range::start);
  return found;
}

CUresult Swapping::vacate(std::uint64_t offset, quota::Charge& charge) {
  HBMSHIM_TRY(pool_.backing_->vacate(offset));
  pool_.update(charge);
  return CUDA_SUCCESS;
}

CUresult Swapping::restore(std::uint64_t offset, Place place, quota::Charge& charge) {
  HBMSHIM_TRY(pool_.backing_->restore(offset, place));
  pool_.update(charge);
  return CUDA_SUCCESS;
}

void Swapping::shed_holes() {
  Splitter splitter(pool_, std::adopt_lock);
  SplitFigures unreported;
  for (const Extent& extent : at(Place::kSwapped)) splitter.split(extent.offset, unreported, Place::kSwapped);
}

}  // namespace hbmshim::pool
