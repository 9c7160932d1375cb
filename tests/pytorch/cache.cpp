// Stands in for libc10_cuda in a PyTorch without CUDA. It takes over the CPU's tensors, gives each a block of
// the simulated card as well, caches those, and reports them as PyTorch's own cache does. conftest.py
// compiles it against each PyTorch's headers.
#include <c10/core/Allocator.h>
#include <c10/util/Exception.h>
#include <cuda.h>

#include <cstdlib>
#include <cstring>
#include <map>
#include <memory>
#include <mutex>
#include <utility>

namespace {

const c10::Device kCard(c10::DeviceType::CUDA, 0);

struct Block {
  void* data;
  CUdeviceptr address;
  std::int64_t bytes;
};

struct State {
  std::mutex mutex;
  std::multimap<std::int64_t, CUdeviceptr> idle;
  std::int64_t allocated = 0;
  std::int64_t peak = 0;
  std::int64_t reserved = 0;
  std::int64_t count = 0;
};
State& state = *new State;

CUdeviceptr take(std::int64_t bytes) {
  if (const auto node = state.idle.extract(bytes)) return node.mapped();
  CUdeviceptr address = 0;
  if (cuMemAlloc(&address, bytes) != CUDA_SUCCESS) {
    for (const auto& [size, idle] : std::exchange(state.idle, {})) {
      cuMemFree(idle);
      state.reserved -= size;
    }
    if (cuMemAlloc(&address, bytes) != CUDA_SUCCESS) {
      c10::reportOutOfMemoryToProfiler(bytes, state.allocated, state.reserved, kCard);
      TORCH_CHECK(false, "CUDA out of memory");
    }
  }
  state.reserved += bytes;
  return address;
}

void release(void* context) {
  const std::unique_ptr<Block> block(static_cast<Block*>(context));
  const std::lock_guard lock(state.mutex);
  std::free(block->data);
  state.idle.emplace(block->bytes, block->address);
  state.allocated -= block->bytes;
  c10::reportMemoryUsageToProfiler(reinterpret_cast<void*>(block->address), -block->bytes, state.allocated,
                                   state.reserved, kCard);
}

c10::DataPtr make(std::size_t wanted) {
  if (wanted == 0) return {nullptr, c10::DeviceType::CPU};
  const std::int64_t bytes = (wanted + 511) / 512 * 512;
  const std::lock_guard lock(state.mutex);
  const CUdeviceptr address = take(bytes);
  state.peak = std::max(state.peak, state.allocated += bytes);
  ++state.count;
  c10::reportMemoryUsageToProfiler(reinterpret_cast<void*>(address), bytes, state.allocated, state.reserved,
                                   kCard);
  auto* block = new Block{std::aligned_alloc(512, bytes), address, bytes};
  return {block->data, block, release, c10::DeviceType::CPU};
}

struct Cache : c10::Allocator {
#if TORCH_MAJOR < 2
  c10::DataPtr allocate(std::size_t bytes) const override { return make(bytes); }
#else
  c10::DataPtr allocate(std::size_t bytes) override { return make(bytes); }
  void copy_data(void* to, const void* from, std::size_t bytes) const override {
    std::memcpy(to, from, bytes);
  }
#endif
};

}  // namespace

extern "C" void install() {
  CUcontext context = nullptr;
  TORCH_CHECK(cuInit(0) == CUDA_SUCCESS && cuDevicePrimaryCtxRetain(&context, 0) == CUDA_SUCCESS);
  cuCtxSetCurrent(context);
  c10::SetAllocator(c10::DeviceType::CPU, new Cache, 100);
}

extern "C" void figures(std::int64_t* out) {
  for (const std::int64_t figure : {state.allocated, state.peak, state.reserved, state.count})
    *out++ = figure;
}
