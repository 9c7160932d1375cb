// A kernel whose stack makes the driver take memory for every thread that the card can hold.
#pragma once

#include "support/memory.h"

namespace support {

// The stride is a parameter so that the compiler has to keep the whole array.
template <unsigned kWords>
__global__ void sum_on_stack(unsigned* sum, unsigned odd_stride) {
  volatile unsigned words[kWords];
  for (unsigned i = 0; i < kWords; ++i) words[i * odd_stride % kWords] = i;
  *sum = 0;
  for (unsigned i = 0; i < kWords; ++i) *sum += words[i];
}

template <std::size_t kBytes>
void use_stack() {
  constexpr unsigned kWords = kBytes / sizeof(unsigned);
  auto* device_sum = static_cast<unsigned*>(allocate(sizeof(unsigned)));
  sum_on_stack<kWords><<<1, 1>>>(device_sum, 7);
  CHECK(cudaGetLastError());
  unsigned sum = 0;
  CHECK(cudaMemcpy(&sum, device_sum, sizeof sum, cudaMemcpyDeviceToHost));
  CHECK(sum == kWords * (kWords - 1) / 2);

  cudaFuncAttributes attributes{};
  CHECK(cudaFuncGetAttributes(&attributes, sum_on_stack<kWords>));
  CHECK(attributes.localSizeBytes >= kBytes);
}

}  // namespace support
