#include "large_module.h"
#include "support/memory.h"

using namespace support;

// Without an initialiser, it takes no room in the binary.
__device__ unsigned char large_array[256 * kMiB];

static __global__ void mark_last(unsigned char mark) { large_array[sizeof large_array - 1] = mark; }

void use_large_module() {
  constexpr unsigned char kMark = 0x5a;
  mark_last<<<1, 1>>>(kMark);
  CHECK(cudaGetLastError());
  unsigned char last = 0;
  CHECK(cudaMemcpyFromSymbol(&last, large_array, 1, sizeof large_array - 1));
  CHECK(last == kMark);
}
