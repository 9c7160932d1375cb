// bandwidth <bytes>: copies between blocks of that size, and between slightly larger ones. With
// HBMSHIM_NATIVE_ABOVE=<bytes> the larger ones are the driver's, so one process compares both kinds.
#include "support/card.h"

using namespace support;

namespace {

// Bandwidth depends a little on where a block lies, so each kind gets several.
constexpr int kBlocks = 6;
constexpr int kRounds = 10;
constexpr int kThreads = 256;

__global__ void scramble(uint4* words, std::size_t count) {
  const std::size_t i = blockIdx.x * std::size_t{kThreads} + threadIdx.x;
  const unsigned hash = static_cast<unsigned>(i) * 2654435761U;
  if (i < count) words[i] = {hash, hash * 3, hash * 5, hash * 7};
}

__global__ void copy_words(uint4* to, const uint4* from, std::size_t count) {
  const std::size_t i = blockIdx.x * std::size_t{kThreads} + threadIdx.x;
  if (i < count) to[i] = from[i];
}

unsigned grid_for(std::size_t words) { return (words + kThreads - 1) / kThreads; }

std::vector<uint4*> scrambled_blocks(std::size_t bytes) {
  const std::size_t words = bytes / sizeof(uint4);
  std::vector<uint4*> blocks(kBlocks);
  for (uint4*& block : blocks) {
    block = static_cast<uint4*>(allocate(bytes));
    scramble<<<grid_for(words), kThreads>>>(block, words);
  }
  return blocks;
}

// Counts bytes read and bytes written.
template <typename Copy>
double bytes_per_second(const std::vector<uint4*>& blocks, std::size_t bytes, Copy&& copy) {
  copy(blocks[1], blocks[0]);
  CHECK(cudaDeviceSynchronize());
  const Stopwatch watch;
  for (int i = 0; i < kBlocks; ++i) copy(blocks[(i + 1) % kBlocks], blocks[i]);
  CHECK(cudaGetLastError());
  CHECK(cudaDeviceSynchronize());
  return 2.0 * bytes * kBlocks / watch.seconds();
}

}  // namespace

int main(int argc, char** argv) {
  const std::size_t bytes = std::stoull(argument(argc, argv, 1));
  const std::size_t words = bytes / sizeof(uint4);
  const auto native = scrambled_blocks(bytes + 2 * kMiB);
  const auto pooled = scrambled_blocks(bytes);
  report("blocks", kBlocks);
  Card().wait_until_steady();

  const auto by_kernel = [&](uint4* to, uint4* from) {
    copy_words<<<grid_for(words), kThreads>>>(to, from, words);
  };
  const auto by_memcpy = [&](uint4* to, uint4* from) {
    CHECK(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice));
  };
  for (int round = 0; round < kRounds; ++round) {
    report("kernel.driver", bytes_per_second(native, bytes, by_kernel));
    report("kernel.pool", bytes_per_second(pooled, bytes, by_kernel));
    report("memcpy.driver", bytes_per_second(native, bytes, by_memcpy));
    report("memcpy.pool", bytes_per_second(pooled, bytes, by_memcpy));
  }
}
