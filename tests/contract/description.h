// What the driver must say about an address, through every query that it has.
#pragma once

#include <cuda.h>

#include <cstddef>

namespace hbmshim::test {

struct Description {
  enum class Kind { kAllocated, kImported, kRawMapping };

  CUdeviceptr base;
  size_t bytes;
  CUcontext owner;
  Kind kind = Kind::kAllocated;
};

// Both take into account whether a context is current.
void expect_described(CUdeviceptr address, const Description& block);
void expect_unknown(CUdeviceptr address);

}  // namespace hbmshim::test
