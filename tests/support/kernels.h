// A few kernels that need no nvcc: the real driver compiles their PTX, and the simulator knows them by name.
#pragma once

#include <cuda.h>

#include <cstddef>
#include <cstdint>

namespace hbmshim::test {

// The kernels, loaded into the current context. A launch returns what cuLaunchKernel returned, or the error
// of the load. Sizes are in 32-bit words. The module lives as long as its context: unloading it would wait
// for the GPU behind a test's back.
class Kernels {
 public:
  Kernels();

  [[nodiscard]] CUresult status() const { return status_; }

  CUresult fill(CUdeviceptr to, size_t words, uint32_t value, CUstream stream = nullptr) const;
  // Sleeps first on a card. On the simulator it is simply pending, like all work.
  CUresult delayed_fill(CUdeviceptr to, size_t words, uint32_t value, uint32_t milliseconds,
                        CUstream stream = nullptr) const;
  // to[i] = from[i] + addend
  CUresult add(CUdeviceptr to, CUdeviceptr from, size_t words, uint32_t addend,
               CUstream stream = nullptr) const;
  CUresult copy(CUdeviceptr to, CUdeviceptr from, size_t words, CUstream stream = nullptr) const;
  // Adds the number of words that differ from `expected` to the word at `mismatches`.
  CUresult check(CUdeviceptr from, size_t words, uint32_t expected, CUdeviceptr mismatches,
                 CUstream stream = nullptr) const;
  // Runs until the word at `flag` is not zero. When the time is up it stores kSpinTimedOut there and ends.
  CUresult spin(CUdeviceptr flag, CUstream stream = nullptr, uint32_t timeout_milliseconds = 10'000) const;
  // Stores kBigStackResult in one word, using 16 KiB of stack. The first launch in a context takes memory for
  // the stacks of all threads (gigabytes on a card, 480 MiB on the simulator), or fails with OUT_OF_MEMORY.
  CUresult big_stack(CUdeviceptr to, CUstream stream = nullptr) const;
  // Gives the context a sticky CUDA_ERROR_ILLEGAL_ADDRESS when it runs.
  CUresult illegal_access(CUstream stream = nullptr) const;

  static constexpr uint32_t kSpinTimedOut = 0xdead;
  static constexpr uint32_t kBigStackResult = 4095;

 private:
  CUresult launch(CUfunction function, size_t threads, CUstream stream, void** arguments) const;

  CUfunction fill_ = nullptr;
  CUfunction add_ = nullptr;
  CUfunction check_ = nullptr;
  CUfunction spin_ = nullptr;
  CUfunction big_stack_ = nullptr;
  CUresult status_ = CUDA_SUCCESS;
};

// A word of pinned host memory for Kernels::spin. Needs a current context, which also frees it:
// cuMemFreeHost would wait for the GPU.
class SpinFlag {
 public:
  SpinFlag();
  SpinFlag(const SpinFlag&) = delete;
  SpinFlag& operator=(const SpinFlag&) = delete;

  [[nodiscard]] CUdeviceptr address() const { return reinterpret_cast<CUdeviceptr>(word_); }
  // Ends the kernel. Makes no driver call.
  void release();
  [[nodiscard]] bool timed_out() const;

 private:
  uint32_t* word_ = nullptr;
};

}  // namespace hbmshim::test
