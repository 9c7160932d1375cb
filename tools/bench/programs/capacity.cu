// How much of the card a program can get. Results are in bytes.
//   capacity largest        the largest single block
//   capacity fill <bytes>   the total in blocks of that size
//   capacity holes <bytes>  that, and the largest block once every second one is freed
//   capacity churn          the total after a seeded churn and a fill with 20 MiB blocks
#include <algorithm>

#include "support/card.h"
#include "support/log_uniform.h"

using namespace support;

namespace {

std::size_t largest_block() {
  constexpr std::size_t kStep = 2 * kMiB;
  std::size_t fits = 0;
  std::size_t too_many = card_bytes() / kStep + 1;
  while (too_many - fits > 1) {
    const std::size_t steps = (fits + too_many) / 2;
    void* block = try_allocate(steps * kStep);
    (block != nullptr ? fits : too_many) = steps;
    CHECK(cudaFree(block));
  }
  return fits * kStep;
}

std::vector<void*> report_fill(std::size_t bytes) {
  std::vector<void*> blocks = fill_card(bytes);
  report("filled", blocks.size() * bytes);
  return blocks;
}

// The large block is written to, which shows that it is backed and shares nothing with the survivors.
void report_holes(std::size_t bytes) {
  constexpr std::size_t kMarkedBlocks = 1000;
  const std::vector<void*> blocks = report_fill(bytes);
  for (std::size_t i = 1; i < blocks.size(); i += 2) CHECK(cudaFree(blocks[i]));

  const std::size_t marked = std::min(blocks.size(), 2 * kMarkedBlocks);
  const auto mark = [](std::size_t i) { return static_cast<unsigned char>(i % 254); };
  for (std::size_t i = 0; i < marked; i += 2) CHECK(cudaMemset(blocks[i], mark(i), bytes));

  const std::size_t largest = largest_block();
  report("largest", largest);
  if (largest == 0) return;
  // A little less: the search found the very edge, which the driver's own needs may move.
  const std::size_t large_bytes = largest - largest / 50;
  void* large = allocate(large_bytes);
  CHECK(cudaMemset(large, 255, large_bytes));
  CHECK(both_ends_hold(large, large_bytes, 255));
  for (std::size_t i = 0; i < marked; i += 2) CHECK(both_ends_hold(blocks[i], bytes, mark(i)));
  report("written", large_bytes);
}

// The calls depend only on the seed and the card, so every contender gets the same ones.
void report_churn() {
  constexpr int kCalls = 100'000;
  struct Block {
    void* address;
    std::size_t bytes;
  };
  const std::size_t target = card_bytes() / 5 * 4;
  std::mt19937_64 random(1);
  std::vector<Block> blocks;
  std::size_t live = 0;
  for (int call = 0; call < kCalls; ++call) {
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
  constexpr std::size_t kFillBytes = 20 * kMiB;
  report("total", live + report_fill(kFillBytes).size() * kFillBytes);
}

}  // namespace

int main(int argc, char** argv) {
  const std::string mode = argument(argc, argv, 1);
  settle();
  report("card", card_bytes());
  if (mode == "largest") {
    report("largest", largest_block());
  } else if (mode == "fill") {
    report_fill(std::stoull(argument(argc, argv, 2)));
  } else if (mode == "holes") {
    report_holes(std::stoull(argument(argc, argv, 2)));
  } else if (mode == "churn") {
    report_churn();
  } else {
    fail("unknown mode " + mode);
  }
}
