// ipc_open <export|import> FILE: one process writes the handles of 1,000 blocks of 4 KiB, and another opens
// them.
#include <unistd.h>

#include <array>
#include <fstream>

#include "support/memory.h"
#include "support/timing.h"

using namespace support;

namespace {

constexpr int kBlocks = 1000;
constexpr int kRounds = 5;
std::array<cudaIpcMemHandle_t, kBlocks> handles;

double address_space() {
  double pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  return pages * getpagesize();
}

void export_all(const std::string& path) {
  for (int i = 0; i < kBlocks; ++i) {
    void* block = allocate(4 * kKiB);
    CHECK(cudaMemset(block, i % 256, 4 * kKiB));
    CHECK(cudaIpcGetMemHandle(&handles[i], block));
  }
  CHECK(cudaDeviceSynchronize());
  std::ofstream(path).write(reinterpret_cast<const char*>(handles.data()), sizeof handles);
  pause_at("ready");
}

void import_all(const std::string& path) {
  CHECK(std::ifstream(path).read(reinterpret_cast<char*>(handles.data()), sizeof handles).good());
  allocate(1);
  std::array<void*, kBlocks> blocks{};
  for (int round = 0; round < kRounds; ++round) {
    const double before = address_space();
    auto open_next = [&, i = 0]() mutable {
      CHECK(cudaIpcOpenMemHandle(&blocks[i], handles[i], cudaIpcMemLazyEnablePeerAccess));
      ++i;
    };
    report("open", seconds_per_call(kBlocks, open_next));
    report("addresses", address_space() - before);
    for (int i = 0; i < kBlocks; ++i) CHECK(both_ends_hold(blocks[i], 4 * kKiB, i % 256));
    report("close",
           seconds_per_call(kBlocks, [&, i = 0]() mutable { CHECK(cudaIpcCloseMemHandle(blocks[i++])); }));
  }
}

}  // namespace

int main(int argc, char** argv) {
  (argument(argc, argv, 1) == "export" ? export_all : import_all)(argument(argc, argv, 2));
}
