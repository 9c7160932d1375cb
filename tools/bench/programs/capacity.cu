// How much of the card a program can get. Results are in bytes.
//   capacity largest        the largest single block
//   capacity fill <bytes>   the total in blocks of that size
//   capacity holes <bytes>  that, and the largest block once every second one is freed
//   capacity timed <bytes>  the seconds for such a fill, for the frees, and for one block of 99% of them
//   capacity churn          the total after a seeded churn and a fill with 20 MiB blocks
#include <algorithm>

#include "support/card.h"
#include "support/churn.h"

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

void report_times(std::size_t bytes) {
  const Stopwatch watch;
  const std::vector<void*> blocks = fill_card(bytes);
  const double filled_at = watch.seconds();
  for (std::size_t i = 1; i < blocks.size(); i += 2) CHECK(cudaFree(blocks[i]));
  const double freed_at = watch.seconds();
  allocate(blocks.size() / 2 * bytes / 100 * 99);
  const double allocated_at = watch.seconds();
  report("fill", filled_at);
  report("free", freed_at - filled_at);
  report("large", allocated_at - freed_at);
  report("all", allocated_at);
}

void report_churn() {
  std::size_t live = 0;
  for (const LiveBlock& block : churn(100'000)) live += block.bytes;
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
  } else if (mode == "timed") {
    report_times(std::stoull(argument(argc, argv, 2)));
  } else if (mode == "churn") {
    report_churn();
  } else {
    fail("unknown mode " + mode);
  }
}
