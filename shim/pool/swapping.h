// Takes a pool's extents off the card and puts them back. The heap does not notice, and the contents are the
// caller's business.
#pragma once

#include "shim/pool/pool.h"

namespace hbmshim::pool {

// The caller holds the pool's mapping mutex, and the Gate is closed.
class Swapping {
 public:
  explicit Swapping(Pool& pool) : pool_(pool) {}

  // Returns how much that has freed on the card.
  std::uint64_t give_back_idle();
  // Those that nothing else can reach.
  std::vector<Extent> at(Place place) const;
  // By address. Their contents mean nothing.
  std::vector<heap::Range> holes() const;

  CUresult vacate(std::uint64_t offset, quota::Charge& charge);
  CUresult restore(std::uint64_t offset, Place place, quota::Charge& charge);
  // Splits what is swapped, so that it needs no more room than its live pages.
  void shed_holes();

 private:
  Pool& pool_;
};

}  // namespace hbmshim::pool
