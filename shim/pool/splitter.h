// Replaces a pool's extents by pieces that hold only their live pages.
#pragma once

#include "shim/pool/pool.h"
#include "shim/pool/split_figures.h"

namespace hbmshim::pool {

// The driver cannot unmap part of a handle, so this is the only way to get a hole back. A Splitter holds the
// pool's mapping mutex. Blocks can be allocated and freed meanwhile, from what is mapped.
class Splitter {
 public:
  explicit Splitter(Pool& pool) : pool_(pool), mapping_(pool.mapping_mutex_) {}
  // For a caller that holds the mutex.
  Splitter(Pool& pool, std::adopt_lock_t /*tag*/) : pool_(pool) {}

  struct Plan {
    std::vector<std::uint64_t> offsets;  // of the extents to split, those with the least to copy first
    std::uint64_t pinned_holes = 0;
  };
  Plan plan();

  // Moves the live pages of the extent at `offset` to new handles at `place`, and adds that to `figures`. It
  // leaves alone an extent that is pinned or gone. Whatever fails, every live byte stays mapped and intact.
  //
  // The GPU must be idle and the Gate closed. A context of the device must be current.
  Status split(std::uint64_t offset, SplitFigures& figures, Place place = Place::kCard);

 private:
  Status replace(const Extent& old, std::span<const Run> live, SplitFigures& figures);
  Status replace_off_card(const Extent& old, std::span<const Run> live, Place place, SplitFigures& figures);
  Status replace_through_host(const Extent& old, std::span<const Run> live);

  Pool& pool_;
  const Pool::MappingLock mapping_{};
};

}  // namespace hbmshim::pool
