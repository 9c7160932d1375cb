// Threads that keep work of every kind queued on their blocks, and check the results, until the library has
// made some hundred copies to move memory. Exits with 1, and says why, at a wrong word or a failed call.
#include <unistd.h>

#include <array>
#include <chrono>
#include <cstdio>
#include <thread>

#include "tests/preload/support/calls.h"
#include "tests/support/kernels.h"

namespace hbmshim::test {
namespace {

constexpr unsigned kEnoughCopies = 200;
constexpr std::chrono::seconds kLongestRun{15};
constexpr size_t kWords = 256;
constexpr size_t kBytes = 4 * kWords;

// The program itself copies with cuMemcpyAsync.
bool has_moved_enough() { return cudasim_calls("cuMemcpyDtoDAsync") >= kEnoughCopies; }

CUgraphExec graph_that_adds_one(const Kernels& kernels, CUdeviceptr words, CUstream stream) {
  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
  MUST(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
  MUST(kernels.add(words, words, kWords, 1, stream));
  MUST(cuStreamEndCapture(stream, &graph));
  MUST(cuGraphInstantiate(&executable, graph, 0));
  MUST(cuGraphDestroy(graph));
  return executable;
}

// Each round passes the sum through a new block, and adds two to it.
void count_up(const Kernels& kernels, size_t block_bytes) {
  CUstream stream = new_stream();
  const CUdeviceptr sum = allocate(block_bytes) + block_bytes - kBytes;
  MUST(cuMemsetD32Async(sum, 0, kWords, stream));
  const auto end = std::chrono::steady_clock::now() + kLongestRun;
  for (uint32_t round = 1; !has_moved_enough() && std::chrono::steady_clock::now() < end; ++round) {
    CUgraphExec add_one = graph_that_adds_one(kernels, sum, stream);
    const CUdeviceptr passing = allocate(block_bytes);
    MUST(cuMemsetD32Async(passing, 0, kWords, stream));
    MUST(kernels.add(passing, sum, kWords, 1, stream));
    MUST(cuMemcpyAsync(sum, passing, kBytes, stream));
    MUST(cuGraphLaunch(add_one, stream));
    std::this_thread::sleep_for(std::chrono::milliseconds(1));  // with the work pending

    std::array<uint32_t, kWords> found{};
    MUST(cuMemcpyDtoHAsync(found.data(), sum, kBytes, stream));
    MUST(cuStreamSynchronize(stream));
    for (const uint32_t word : found) {
      if (word != 2 * round) throw std::runtime_error("a word is " + std::to_string(word));
    }
    MUST(cuGraphExecDestroy(add_one));
    MUST(round % 2 == 0 ? cuMemFree(passing) : cuMemFreeAsync(passing, stream));
  }
}

template <typename Work>
void or_fail(Work work) try {
  work();
} catch (const std::exception& error) {
  std::fprintf(stderr, "busy_threads failed: %s\n", error.what());
  _exit(1);
}

}  // namespace
}  // namespace hbmshim::test

int main() {
  using namespace hbmshim::test;
  or_fail([] {
    MUST(cuInit(0));
    CUcontext context = use_device(0);
    const Kernels kernels;
    std::vector<std::jthread> threads;
    for (const size_t bytes : {kBytes, kMiB, 2 * kMiB, 5 * kMiB}) {
      threads.emplace_back([&, bytes] {
        or_fail([&] {
          MUST(cuCtxSetCurrent(context));
          count_up(kernels, bytes);
        });
      });
    }
  });
}
