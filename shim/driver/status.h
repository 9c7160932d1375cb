// The result of an attempt that may be short of memory.
#pragma once

#include <cstdint>

#include "shim/driver/cuda.h"

namespace hbmshim {

// What CUDA_ERROR_OUT_OF_MEMORY does not say.
struct Shortage {
  enum class Of : std::uint8_t { kCard, kLimit };

  Of of = Of::kCard;
  // Known only for a limit: the driver tells neither.
  CUdevice device = -1;
  std::uint64_t bytes = 0;
};

struct Status {
  Status(CUresult result = CUDA_SUCCESS) : code(result) {}  // NOLINT(google-explicit-constructor)
  explicit Status(const Shortage& what) : code(CUDA_ERROR_OUT_OF_MEMORY), shortage(what) {}

  bool operator==(CUresult result) const { return code == result; }
  bool is_short() const { return code == CUDA_ERROR_OUT_OF_MEMORY; }
  bool is_over_limit() const { return is_short() && shortage.of == Shortage::Of::kLimit; }

  CUresult code;
  Shortage shortage;
};

}  // namespace hbmshim
