// A small CUDA program that knows nothing of the shim: it allocates, fills, verifies and frees. It uses only
// the driver API and no kernel, so it builds without nvcc.
#include <cuda.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace {

using Microseconds = std::chrono::duration<double, std::micro>;

struct BlockSize {
  const char* name;
  std::size_t bytes;
};

constexpr std::array<BlockSize, 4> kSizes = {
    {{"512 B", 512}, {"64 KiB", 64 << 10}, {"2 MiB", 2 << 20}, {"64 MiB", 64 << 20}}};
constexpr int kRounds = 6;
// Several blocks are alive at once, each with its own pattern, so that an overlap would show.
constexpr int kBlocksPerRound = 4;

void check(CUresult result, const char* call) {
  if (result == CUDA_SUCCESS) return;
  const char* name = nullptr;
  cuGetErrorName(result, &name);
  throw std::runtime_error(std::string(call) + " failed: " + (name != nullptr ? name : "unknown error"));
}

template <typename Call>
Microseconds timed(const char* name, Call call) {
  const auto start = std::chrono::steady_clock::now();
  check(call(), name);
  return std::chrono::steady_clock::now() - start;
}

void verify(CUdeviceptr block, std::uint32_t pattern, std::vector<std::uint32_t>& words) {
  check(cuMemcpyDtoH(words.data(), block, words.size() * sizeof pattern), "cuMemcpyDtoH");
  if (!std::all_of(words.begin(), words.end(), [&](std::uint32_t word) { return word == pattern; })) {
    throw std::runtime_error("a block does not hold what was written to it");
  }
}

// For each block, the time of its allocation and its free together.
std::vector<Microseconds> churn(std::size_t bytes) {
  std::vector<std::uint32_t> words(bytes / sizeof(std::uint32_t));
  std::vector<Microseconds> pairs(kRounds * kBlocksPerRound);
  for (std::uint32_t first = 0; first < pairs.size(); first += kBlocksPerRound) {
    std::array<CUdeviceptr, kBlocksPerRound> blocks{};
    for (std::uint32_t i = 0; i < blocks.size(); ++i) {
      pairs[first + i] = timed("cuMemAlloc", [&] { return cuMemAlloc(&blocks[i], bytes); });
    }
    for (std::uint32_t i = 0; i < blocks.size(); ++i) {
      check(cuMemsetD32(blocks[i], ~(first + i), words.size()), "cuMemsetD32");
    }
    for (std::uint32_t i = 0; i < blocks.size(); ++i) verify(blocks[i], ~(first + i), words);
    for (std::uint32_t i = 0; i < blocks.size(); ++i) {
      pairs[first + i] += timed("cuMemFree", [&] { return cuMemFree(blocks[i]); });
    }
  }
  return pairs;
}

CUdevice open_device() {
  CUdevice device = 0;
  CUcontext context = nullptr;
  std::array<char, 256> name{};
  check(cuInit(0), "cuInit");
  check(cuDeviceGet(&device, 0), "cuDeviceGet");
  check(cuDeviceGetName(name.data(), name.size(), device), "cuDeviceGetName");
  check(cuDevicePrimaryCtxRetain(&context, device), "cuDevicePrimaryCtxRetain");
  check(cuCtxSetCurrent(context), "cuCtxSetCurrent");
  std::printf("Device 0: %s\n", name.data());
  return device;
}

void run(bool with_timing) {
  const CUdevice device = open_device();
  for (const BlockSize& size : kSizes) {
    std::vector<Microseconds> pairs = churn(size.bytes);
    std::sort(pairs.begin(), pairs.end());
    std::printf("%6s: %zu blocks filled and verified", size.name, pairs.size());
    if (with_timing) std::printf(", %.2f us a pair", pairs[pairs.size() / 2].count());
    std::printf("\n");
  }
  check(cuDevicePrimaryCtxRelease(device), "cuDevicePrimaryCtxRelease");
}

}  // namespace

int main(int argc, char** argv) {
  if (argc > 2 || (argc == 2 && std::string_view(argv[1]) != "--no-timing")) {
    std::fputs("usage: hbmshim-demo [--no-timing]\n", stderr);
    return 2;
  }
  // Keeps these lines in order with the library's when both go into one pipe.
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  try {
    run(argc == 1);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "hbmshim-demo: %s\n", error.what());
    return 1;
  }
  return 0;
}
