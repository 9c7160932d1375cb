// Small questions about the driver in use. Free of GoogleTest, so that plain test programs can ask them too.
#pragma once

#include <cuda.h>

#include <cstddef>

namespace hbmshim::test {

inline constexpr size_t kKiB = 1024;
inline constexpr size_t kMiB = 1024 * kKiB;
inline constexpr size_t kGiB = 1024 * kMiB;

// Whether the loaded libcuda.so.1 is the simulated one.
bool on_simulator();

// "CUDA_ERROR_INVALID_VALUE", for one.
const char* error_name(CUresult result);

}  // namespace hbmshim::test
