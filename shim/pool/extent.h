// The unit of a pool's physical memory.
#pragma once

#include "shim/driver/cuda.h"
#include "shim/heap/heap.h"

namespace hbmshim::pool {

// At kSwapped there is no handle, and nothing is mapped. The Gate is closed for as long as anything is there.
enum class Place : std::uint8_t { kCard, kHost, kSwapped };

// Whole pages, in bytes from the start of the pool's addresses.
struct Run {
  std::uint64_t offset = 0;
  std::uint64_t bytes = 0;
};

// One handle from cuMemCreate, and where it is mapped. It is a chunk, or a piece that a split has left of
// one.
struct Extent {
  std::uint64_t offset = 0;
  std::uint64_t bytes = 0;
  Place place = Place::kCard;
  CUmemGenericAllocationHandle handle = 0;
  heap::Pins pins = 0;       // of all the blocks that touch it
  std::uint64_t serial = 0;  // no other extent of the process has it, nor this one at another place
  CUdeviceptr alias = 0;     // where a growable buffer maps it too

  std::uint64_t end() const { return offset + bytes; }
  heap::Range pages() const {
    return {static_cast<std::uint32_t>(offset / heap::kPage),
            static_cast<std::uint32_t>(bytes / heap::kPage)};
  }
};

}  // namespace hbmshim::pool
