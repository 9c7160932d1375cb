// What moving live memory has done.
#pragma once

#include <chrono>
#include <cstdint>

namespace hbmshim::pool {

// Of one pause, or the sum of several.
struct SplitFigures {
  std::uint64_t splits = 0;  // extents that were replaced
  std::uint64_t moved = 0;   // live bytes that were copied
  std::uint64_t freed = 0;   // bytes of holes that went back to the driver
  // For how long the gate held the program's calls back.
  std::chrono::nanoseconds pause{};

  SplitFigures& operator+=(const SplitFigures& other) {
    splits += other.splits;
    moved += other.moved;
    freed += other.freed;
    pause += other.pause;
    return *this;
  }
};

}  // namespace hbmshim::pool
