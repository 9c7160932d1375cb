#include "tests/support/kernels.h"

#include <algorithm>
#include <array>
#include <stdexcept>
#include <utility>

#include "tests/support/driver.h"
#include "tests/support/kernels_ptx.h"

namespace hbmshim::test {
namespace {

constexpr size_t kBlockThreads = 256;
// Few enough to be resident at once, so that a delay is not paid once for each wave of blocks.
constexpr size_t kMostBlocks = 128;

template <typename... Arguments>
std::array<void*, sizeof...(Arguments)> pack(Arguments&... arguments) {
  return {&arguments...};
}

}  // namespace

Kernels::Kernels() {
  CUmodule module = nullptr;
  status_ = cuModuleLoadData(&module, kKernelsPtx);
  for (const auto& [function, name] : {std::pair{&fill_, "fill_words"},
                                       {&add_, "add_words"},
                                       {&check_, "check_words"},
                                       {&spin_, "spin"},
                                       {&big_stack_, "big_stack"}}) {
    if (status_ == CUDA_SUCCESS) status_ = cuModuleGetFunction(function, module, name);
  }
}

CUresult Kernels::launch(CUfunction function, size_t threads, CUstream stream, void** arguments) const {
  if (status_ != CUDA_SUCCESS) return status_;
  const auto block = static_cast<unsigned>(std::clamp<size_t>(threads, 1, kBlockThreads));
  const auto grid = static_cast<unsigned>(std::clamp<size_t>(threads / block, 1, kMostBlocks));
  return cuLaunchKernel(function, grid, 1, 1, block, 1, 1, 0, stream, arguments, nullptr);
}

CUresult Kernels::fill(CUdeviceptr to, size_t words, uint32_t value, CUstream stream) const {
  return delayed_fill(to, words, value, 0, stream);
}

CUresult Kernels::delayed_fill(CUdeviceptr to, size_t words, uint32_t value, uint32_t milliseconds,
                               CUstream stream) const {
  return launch(fill_, words, stream, pack(to, words, value, milliseconds).data());
}

CUresult Kernels::add(CUdeviceptr to, CUdeviceptr from, size_t words, uint32_t addend,
                      CUstream stream) const {
  return launch(add_, words, stream, pack(to, from, words, addend).data());
}

CUresult Kernels::copy(CUdeviceptr to, CUdeviceptr from, size_t words, CUstream stream) const {
  return add(to, from, words, 0, stream);
}

CUresult Kernels::check(CUdeviceptr from, size_t words, uint32_t expected, CUdeviceptr mismatches,
                        CUstream stream) const {
  return launch(check_, words, stream, pack(from, words, expected, mismatches).data());
}

CUresult Kernels::spin(CUdeviceptr flag, CUstream stream, uint32_t timeout_milliseconds) const {
  return launch(spin_, 1, stream, pack(flag, timeout_milliseconds).data());
}

CUresult Kernels::big_stack(CUdeviceptr to, CUstream stream) const {
  uint32_t index = kBigStackResult;
  return launch(big_stack_, 1, stream, pack(to, index).data());
}

CUresult Kernels::illegal_access(CUstream stream) const {
  constexpr CUdeviceptr kNeverMapped = 8;
  return fill(kNeverMapped, 1, 1, stream);
}

SpinFlag::SpinFlag() {
  void* word = nullptr;
  const CUresult result =
      cuMemHostAlloc(&word, sizeof *word_, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP);
  if (result != CUDA_SUCCESS) throw std::runtime_error(error_name(result));
  word_ = static_cast<uint32_t*>(word);
  *word_ = 0;
}

void SpinFlag::release() {
  uint32_t unset = 0;  // A timeout must stay visible.
  __atomic_compare_exchange_n(word_, &unset, 1, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
}

bool SpinFlag::timed_out() const {
  return __atomic_load_n(word_, __ATOMIC_ACQUIRE) == Kernels::kSpinTimedOut;
}

}  // namespace hbmshim::test
