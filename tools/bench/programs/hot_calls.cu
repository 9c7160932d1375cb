// hot_calls <bytes>...: the calls that a limit could slow down, in one short process.
#include "support/async_pair.h"
#include "support/card.h"
#include "support/real_symbol.h"

using namespace support;

namespace {

constexpr int kLaunchBatches = 21;
constexpr int kLaunches = 200;  // too few to fill the queue, which would time the GPU instead

__global__ void nothing() {}

void time_launches(cudaStream_t stream) {
  for (int batch = 0; batch <= kLaunchBatches; ++batch) {
    const double seconds = seconds_per_call(kLaunches, [&] { nothing<<<1, 1, 0, stream>>>(); });
    CHECK(cudaGetLastError());
    CHECK(cudaStreamSynchronize(stream));
    if (batch > 0) report("launch", seconds);  // the first loads the kernel
  }
}

// Two processes differ by more than a hook adds, so this compares with the driver's own entries in this one.
void compare_async_pair(std::size_t bytes, cudaStream_t stream) {
  constexpr int kBatches = 41;
  constexpr int kPairs = 500;
  const auto time_with = [&](auto* allocate_async, auto* free_async) {
    return seconds_per_call(kPairs, [&] {
      CUdeviceptr block = 0;
      CHECK(allocate_async(&block, bytes, stream));
      CHECK(free_async(block, stream));
    });
  };
  auto* real_allocate = real_symbol<decltype(cuMemAllocAsync)>("libcuda.so.1", "cuMemAllocAsync");
  auto* real_free = real_symbol<decltype(cuMemFreeAsync)>("libcuda.so.1", "cuMemFreeAsync");
  for (int batch = 0; batch < kBatches; ++batch) {
    const double direct = time_with(real_allocate, real_free);
    report("async_over_direct." + std::to_string(bytes),
           time_with(&cuMemAllocAsync, &cuMemFreeAsync) / direct);
  }
  CHECK(cudaStreamSynchronize(stream));
}

}  // namespace

int main(int argc, char** argv) {
  std::vector<std::size_t> sizes;
  for (int i = 1; i < argc; ++i) sizes.push_back(std::stoull(argv[i]));

  allocate(1);
  settle();
  pin_this_thread();
  report("card", card_bytes());
  for (const std::size_t bytes : sizes) {
    report_batches("malloc." + std::to_string(bytes), [&] { CHECK(cudaFree(allocate(bytes))); });
  }

  keep_async_pool_warm();
  cudaStream_t stream = nullptr;
  CHECK(cudaStreamCreate(&stream));
  for (const std::size_t bytes : sizes) time_async_pair(bytes, stream);
  for (const std::size_t bytes : sizes) compare_async_pair(bytes, stream);
  time_launches(stream);
}
