// The sum of some blocks.
#pragma once

#include "tracer/format/records.h"

namespace hbmshim::trace {

struct Amount {
  std::uint64_t blocks = 0;
  std::uint64_t bytes = 0;    // as requested
  std::uint64_t taken = 0;    // as rounded
  std::uint64_t spilled = 0;  // the part of `taken` that host memory backs
  std::uint64_t pooled = 0;   // the part of `taken` that lies in the pool; not in the file
  HBMSHIM_FIELDS(blocks, bytes, taken, spilled)

  Amount& operator+=(const Amount& other) {
    blocks += other.blocks;
    bytes += other.bytes;
    taken += other.taken;
    spilled += other.spilled;
    pooled += other.pooled;
    return *this;
  }
  Amount& operator-=(const Amount& other) {
    return *this += {-other.blocks, -other.bytes, -other.taken, -other.spilled, -other.pooled};
  }
  bool operator==(const Amount&) const = default;
};

}  // namespace hbmshim::trace
