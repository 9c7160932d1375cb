// The blocks that stay alive between the holes. Each word of them holds a mark made from its own address.
#pragma once

#include <cstdint>
#include <vector>

#include "../device_work.h"
#include "support/memory.h"

namespace holes {

using Block = support::LiveBlock;

enum class Pass { kWrite, kCheck };

static __global__ void visit_marks(const Block* blocks, Pass pass, int* spoiled) {
  const Block block = blocks[blockIdx.x];
  auto* words = static_cast<std::uint64_t*>(block.address);
  const std::size_t count = block.bytes / sizeof *words;
  bool differs = false;
  for (std::size_t i = blockIdx.y * blockDim.x + threadIdx.x; i < count; i += gridDim.y * blockDim.x) {
    const std::uint64_t mark = reinterpret_cast<std::uint64_t>(words + i) * 0x9e3779b97f4a7c15ULL;
    if (pass == Pass::kWrite) {
      words[i] = mark;
    } else {
      differs |= words[i] != mark;
    }
  }
  if (differs) *spoiled = 1;
}

// Make it while the card has room. It needs no device memory afterwards, and waits only for its own stream.
class Survivors {
 public:
  Survivors() {
    CHECK(cudaHostAlloc(&table_, capacity_ * sizeof(Block), cudaHostAllocMapped));
    CHECK(cudaHostAlloc(&spoiled_, sizeof(int), cudaHostAllocMapped));
    *spoiled_ = 0;
    keep({{support::allocate(kPage), kPage}});  // loads the kernel
    free_all();
  }

  void keep(const std::vector<Block>& blocks) {
    CHECK(count_ + blocks.size() <= capacity_);
    for (const Block& block : blocks) table_[count_++] = block;
    visit(Pass::kWrite);
  }

  // Fills the card or the limit, and frees every second block.
  void make_checkerboard(std::size_t block_bytes) {
    const std::vector<void*> all = support::fill_card(block_bytes);
    std::vector<Block> kept;
    for (std::size_t i = 0; i < all.size(); i += 2) kept.push_back({all[i], block_bytes});
    for (std::size_t i = 1; i < all.size(); i += 2) CHECK(cudaFree(all[i]));
    keep(kept);
  }

  std::size_t bytes() const {
    std::size_t sum = 0;
    for (std::size_t i = 0; i < count_; ++i) sum += table_[i].bytes;
    return sum;
  }

  void require_intact(const std::string& after) {
    visit(Pass::kCheck);
    if (*spoiled_ != 0) support::fail("a live block has changed after " + after);
  }

  void free_all() {
    while (count_ > 0) CHECK(cudaFree(table_[--count_].address));
  }

 private:
  static constexpr std::size_t kPage = 2 * support::kMiB;

  void visit(Pass pass) {
    visit_marks<<<dim3(count_, 4), 1024, 0, stream_>>>(table_, pass, spoiled_);
    CHECK(cudaGetLastError());
    CHECK(cudaStreamSynchronize(stream_));
  }

  const std::size_t capacity_ = support::card_bytes() / kPage;
  const cudaStream_t stream_ = support::make_stream(cudaStreamNonBlocking);
  Block* table_ = nullptr;
  std::size_t count_ = 0;
  int* spoiled_ = nullptr;
};

}  // namespace holes
