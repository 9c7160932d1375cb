// A sequence of allocations and frees, for playing to a peer.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace peers {

struct Call {
  std::size_t block;  // numbered from 0
  std::size_t bytes;  // 0 frees the block

  bool frees() const { return bytes == 0; }
};

struct Script {
  std::vector<Call> setup;
  std::vector<Call> lap;  // leaves alive the blocks that it found alive, so it can be played over and over
  std::size_t blocks = 0;
  std::size_t batch = 0;  // calls between two readings of the clock
  std::size_t step = 2;   // the fewest calls that make a fair sample
};

// Allocates and frees one block, while block kNeighbour stays alive. Without that, the driver would map and
// unmap 2 MiB for each small block.
Script pair_script(std::size_t bytes);
constexpr std::size_t kNeighbour = 1;

// Keeps `live` blocks of 256 B to `largest`, and replaces a random one with one of a random size.
Script churn_script(std::size_t live, std::size_t largest, std::size_t replacements, std::size_t seed);

// The cudaMalloc and cudaFree calls of a trace, from all its threads, in their order. Throws TraceError.
Script recorded_script(const std::string& path);

}  // namespace peers
