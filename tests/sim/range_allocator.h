// Hands out the lowest free range that fits, so that an address is soon used again, as with the driver.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>

namespace cudasim {

class RangeAllocator {
 public:
  RangeAllocator(uint64_t start, size_t size) : free_{{start, size}} {}

  // Prefers a range at or above `hint`. Returns 0 if nothing fits.
  uint64_t take(size_t size, size_t alignment, uint64_t hint = 0);
  void give_back(uint64_t start, size_t size);

 private:
  std::map<uint64_t, size_t> free_;
};

}  // namespace cudasim
