// What kernels' stacks take. A context has one for each thread that the card can hold, of the size that
// CU_LIMIT_STACK_SIZE names, and a launch raises that to what its kernel needs.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>

#include "shim/driver/cuda.h"

namespace hbmshim::driver {

std::uint64_t resident_threads(CUdevice device);

// For each thread. A CUkernel may stand for the function, as in a launch. Nothing if the driver does not say.
std::optional<std::uint64_t> stack_of(CUfunction function);

// What raising CU_LIMIT_STACK_SIZE to `bytes` would take in the current context.
std::uint64_t stack_growth(std::uint64_t bytes);

// Remembers functions that fit the stacks of every context, so that their launches ask the driver nothing.
class SmallStacks {
 public:
  bool has(CUfunction function) const {
    return entries_[index_of(function)].load(std::memory_order_relaxed) == function;
  }
  void note(CUfunction function, std::uint64_t bytes) {
    if (bytes <= smallest_limit_) entries_[index_of(function)] = function;
  }
  void note_limit(std::uint64_t bytes);
  // Whenever handles may be used again.
  void forget_all();

 private:
  static constexpr int kIndexBits = 12;

  static std::size_t index_of(CUfunction function) {
    return reinterpret_cast<std::uintptr_t>(function) * 0x9E37'79B9'7F4A'7C15 >> (64 - kIndexBits);
  }

  std::array<std::atomic<CUfunction>, 1 << kIndexBits> entries_{};
  std::atomic<std::uint64_t> smallest_limit_ = 1024;  // a new context's
};

}  // namespace hbmshim::driver
