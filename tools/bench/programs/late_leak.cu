// late_leak <pairs> <trace bytes>: allocates and frees that often, goes on until the trace in HBMSHIM_TRACE
// has that size, and then leaks.
#include <filesystem>

#include "support/card.h"

using namespace support;

namespace {

constexpr std::size_t kLeaked = 64 << 20;

std::uintmax_t trace_bytes() {
  for (const auto& file : std::filesystem::directory_iterator(std::getenv("HBMSHIM_TRACE"))) {
    if (file.path().extension() == ".hbmtrace") return file.file_size();
  }
  return 0;
}

[[gnu::noinline]] void work(std::size_t pairs) {
  for (std::size_t pair = 0; pair < pairs; ++pair) CHECK(cudaFree(allocate(4096 + pair % 64 * 512)));
}

[[gnu::noinline]] void leak() {
  void* block = nullptr;
  CHECK(cudaMalloc(&block, kLeaked));
}

}  // namespace

int main(int argc, char** argv) {
  work(std::stoull(argument(argc, argv, 1)));
  while (trace_bytes() < std::stoull(argument(argc, argv, 2))) work(10'000);
  for (int round = 0; round < 10; ++round) {
    leak();
    work(100);
  }
}
