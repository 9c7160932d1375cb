// Kernels and streams for the tests of when a free takes effect.
#pragma once

#include <cstddef>

#include "support/check.h"

namespace support {

__device__ inline unsigned long long device_nanoseconds() {
  unsigned long long now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

static __global__ void fill_words(unsigned* words, std::size_t count, unsigned value) {
  const std::size_t stride = std::size_t{gridDim.x} * blockDim.x;
  for (std::size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += stride) words[i] = value;
}

// Like a memset, but certain to be a kernel.
inline void fill_by_kernel(void* block, std::size_t bytes, unsigned char value, cudaStream_t stream) {
  fill_words<<<1024, 256, 0, stream>>>(static_cast<unsigned*>(block), bytes / 4, value * 0x01010101U);
  CHECK(cudaGetLastError());
}

inline cudaStream_t make_stream(unsigned flags) {
  cudaStream_t stream = nullptr;
  CHECK(cudaStreamCreateWithFlags(&stream, flags));
  return stream;
}

}  // namespace support
