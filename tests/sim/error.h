// Inside the simulator a refusal is an exception; the entry point turns it into the call's result.
#pragma once

#include <cuda.h>

#include <cstddef>

namespace cudasim {

struct Refusal {
  CUresult result;
};

[[noreturn]] inline void refuse(CUresult result) { throw Refusal{result}; }

inline void require(bool condition, CUresult otherwise = CUDA_ERROR_INVALID_VALUE) {
  if (!condition) refuse(otherwise);
}

// The place that a caller's pointer argument names.
template <typename T>
T& required(T* pointer) {
  require(pointer != nullptr);
  return *pointer;
}

// Ends the process: the test or its set-up is wrong, and no error code would say so.
[[noreturn]] void die(const char* what, const char* detail);

}  // namespace cudasim
