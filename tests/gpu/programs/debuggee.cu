// debuggee [overrun]: one kernel for debuggers and profilers to look at. It works in place, so a profiler
// that replays it must restore the memory. With `overrun` it writes one word past the end of its block.
#include <numeric>

#include "digest.h"
#include "support/card.h"

using namespace support;

extern "C" __global__ void add_one(int* values, int count, bool overrun) {
  values[threadIdx.x] += 1;
  if (overrun && threadIdx.x == 0) values[count] = 1;
}

int main(int argc, char** argv) {
  constexpr int kCount = 30;
  const bool overrun = argc > 1 && std::string(argv[1]) == "overrun";
  std::vector<int> start(kCount);
  std::iota(start.begin(), start.end(), 1000);

  auto* values = static_cast<int*>(allocate(kCount * sizeof(int)));
  settle();
  CHECK(cudaMemcpy(values, start.data(), kCount * sizeof(int), cudaMemcpyHostToDevice));
  add_one<<<1, kCount>>>(values, kCount, overrun);
  CHECK(cudaGetLastError());
  digest_device("values", values, kCount);
  CHECK(cudaFree(values));
}
