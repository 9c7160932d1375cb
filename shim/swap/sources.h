// The pools and the program's own handles, as swap sees them.
#pragma once

#include <memory>
#include <vector>

#include "shim/memory/standstill.h"

namespace hbmshim::swap {

// One handle, which leaves the card and comes back whole. It lasts no longer than its Standstill.
class Parcel {
 public:
  using List = std::vector<std::unique_ptr<Parcel>>;

  Parcel(std::uint64_t first_page, std::uint64_t bytes) : first_page_(first_page), bytes_(bytes) {}
  Parcel(const Parcel&) = delete;
  Parcel& operator=(const Parcel&) = delete;
  virtual ~Parcel() = default;

  // Its pages have the numbers from this one on, which no other page of the process has.
  std::uint64_t first_page() const { return first_page_; }
  std::uint64_t bytes() const { return bytes_; }
  // False for a hole.
  virtual bool is_live(std::uint64_t /*page*/) const { return true; }

  // Where its device can read and write it, while it is not swapped.
  virtual CUresult reach(CUdeviceptr& address) = 0;
  virtual CUresult vacate(quota::Charge& charge) = 0;
  virtual CUresult restore(pool::Place place, quota::Charge& charge) = 0;

 private:
  const std::uint64_t first_page_;
  const std::uint64_t bytes_;
};

// Those that may move, always in the same order.
Parcel::List parcels_at(pool::Place place, memory::DeviceMemory& device,
                        const memory::Standstill& standstill);

}  // namespace hbmshim::swap
