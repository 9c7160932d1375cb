// holder <percent>: at the runner's word, takes that share of the card, and keeps it until the next word.
#include <algorithm>

#include "support/memory.h"
#include "support/protocol.h"

using namespace support;

int main(int argc, char** argv) {
  constexpr unsigned char kMark = 0x5a;
  const std::size_t percent = std::stoull(argument(argc, argv, 1));
  pause_at("ready");

  const std::size_t bytes = std::max(card_bytes() / 100 * percent, kMiB);
  void* block = allocate(bytes);
  CHECK(cudaMemset(block, kMark, bytes));
  CHECK(cudaDeviceSynchronize());
  pause_at("holding");

  CHECK(both_ends_hold(block, bytes, kMark));
  CHECK(cudaFree(block));
  CHECK(cudaFree(allocate(kGiB)));
}
