// Device memory through cudaMalloc.
#pragma once

#include <cstddef>
#include <vector>

#include "support/check.h"

namespace support {

constexpr std::size_t kKiB = 1024;
constexpr std::size_t kMiB = 1024 * kKiB;
constexpr std::size_t kGiB = 1024 * kMiB;

struct LiveBlock {
  void* address;
  std::size_t bytes;
};

inline std::size_t card_bytes() {
  std::size_t free = 0;
  std::size_t total = 0;
  CHECK(cudaMemGetInfo(&free, &total));
  return total;
}

inline std::size_t free_bytes() {
  std::size_t free = 0;
  std::size_t total = 0;
  CHECK(cudaMemGetInfo(&free, &total));
  return free;
}

inline void* allocate(std::size_t bytes) {
  void* block = nullptr;
  CHECK(cudaMalloc(&block, bytes));
  return block;
}

// Null when memory is short; any other error is fatal.
inline void* try_allocate(std::size_t bytes) {
  void* block = nullptr;
  const cudaError_t status = cudaMalloc(&block, bytes);
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    return nullptr;
  }
  CHECK(status);
  return block;
}

inline std::vector<void*> fill_card(std::size_t block_bytes) {
  std::vector<void*> blocks;
  while (void* block = try_allocate(block_bytes)) blocks.push_back(block);
  return blocks;
}

// Needs no kernel, and so no room on a full card for loading one.
inline bool both_ends_hold(const void* block, std::size_t bytes, unsigned char value) {
  unsigned char first = 0;
  unsigned char last = 0;
  CHECK(cudaMemcpy(&first, block, 1, cudaMemcpyDeviceToHost));
  CHECK(cudaMemcpy(&last, static_cast<const char*>(block) + bytes - 1, 1, cudaMemcpyDeviceToHost));
  return first == value && last == value;
}

}  // namespace support
