#include "shim/driver/stacks.h"

#include "shim/base/units.h"
#include "shim/driver/api.h"

namespace hbmshim::driver {

std::uint64_t resident_threads(CUdevice device) {
  return std::uint64_t{1} * attribute(device, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT) *
         attribute(device, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR);
}

std::optional<std::uint64_t> stack_of(CUfunction function) {
  int bytes = 0;
  CUdevice device = 0;
  CUresult result = cuFuncGetAttribute(&bytes, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, function);
  if (result == CUDA_ERROR_INVALID_HANDLE && cuCtxGetDevice(&device) == CUDA_SUCCESS)
    result = cuKernelGetAttribute(&bytes, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES,
                                  reinterpret_cast<CUkernel>(function), device);
  return result == CUDA_SUCCESS ? std::optional<std::uint64_t>(bytes) : std::nullopt;
}

std::uint64_t stack_growth(std::uint64_t bytes) {
  constexpr std::uint64_t kLargest = 512 << 10;  // the driver has an error of its own for more
  std::size_t limit = 0;
  CUdevice device = 0;
  const bool grows =
      bytes <= kLargest && cuCtxGetLimit(&limit, CU_LIMIT_STACK_SIZE) == CUDA_SUCCESS && bytes > limit;
  return grows && cuCtxGetDevice(&device) == CUDA_SUCCESS ? (bytes - limit) * resident_threads(device) : 0;
}

void SmallStacks::note_limit(std::uint64_t bytes) {
  if (bytes >= smallest_limit_) return;
  smallest_limit_ = bytes;
  forget_all();
}

void SmallStacks::forget_all() {
  for (std::atomic<CUfunction>& entry : entries_) entry.store(nullptr, std::memory_order_relaxed);
}

}  // namespace hbmshim::driver
