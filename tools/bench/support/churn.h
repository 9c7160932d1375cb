// Random allocations and frees that keep the card 80% full.
#pragma once

#include <utility>
#include <vector>

#include "support/log_uniform.h"
#include "support/memory.h"

namespace support {

// Returns what is left alive. The calls depend only on the card, so every contender gets the same ones.
inline std::vector<LiveBlock> churn(int calls) {
  const std::size_t target = card_bytes() / 5 * 4;
  std::mt19937_64 random(1);
  std::vector<LiveBlock> blocks;
  std::size_t live = 0;
  for (int call = 0; call < calls; ++call) {
    if (live < target) {
      const std::size_t bytes = log_uniform(random, 512, kGiB);
      blocks.push_back({allocate(bytes), bytes});
      live += bytes;
    } else {
      std::swap(blocks[random() % blocks.size()], blocks.back());
      CHECK(cudaFree(blocks.back().address));
      live -= blocks.back().bytes;
      blocks.pop_back();
    }
  }
  return blocks;
}

}  // namespace support
