// Frees a block while a kernel spins until the host ends it. Should the host get stuck, the kernel gives up
// by itself, and the program fails.
//   spinning run_on          the free, later allocations and kernels on other streams all complete meanwhile
//   spinning other_thread    the free waits, and another thread allocates, queries and ends the kernel
//   spinning stream_ordered  the kernel's stream frees over half of the memory, first behind the kernel and
//                            then ahead of it, and another stream allocates as much
#include <atomic>
#include <thread>

#include "spinner.h"
#include "support/card.h"

using namespace support;

namespace {

constexpr unsigned kGiveUpSeconds = 3;
constexpr std::size_t kSizes[] = {512, kMiB, 64 * kMiB, kGiB};

void run_on(Spinner& spinner, cudaStream_t other) {
  constexpr unsigned char kMark = 0x22;
  for (const std::size_t bytes : kSizes) {
    void* old_block = allocate(bytes);
    spinner.start(old_block);
    CHECK(cudaFree(old_block));
    spinner.require_spinning("a free");
    void* block = allocate(bytes);
    spinner.require_spinning("an allocation");
    fill_by_kernel(block, bytes, kMark, other);
    CHECK(cudaStreamSynchronize(other));
    spinner.require_spinning("a kernel on another stream");
    spinner.end();
    CHECK(both_ends_hold(block, bytes, kMark));
    CHECK(cudaFree(block));
  }
}

void other_thread(Spinner& spinner) {
  void* old_block = allocate(kMiB);
  spinner.start(old_block);
  std::atomic<bool> freeing = false;
  std::atomic<bool> freed = false;
  std::thread waiter([&] {
    CHECK(cudaSetDevice(0));
    freeing = true;
    CHECK(cudaFree(old_block));
    freed = true;
  });
  while (!freeing) std::this_thread::yield();
  std::this_thread::sleep_for(std::chrono::milliseconds(100));

  for (const std::size_t bytes : kSizes) {
    void* block = allocate(bytes);
    spinner.require_spinning("an allocation");
    CHECK(block != old_block);
    cudaPointerAttributes attributes{};
    CHECK(cudaPointerGetAttributes(&attributes, block));
    CHECK(attributes.type == cudaMemoryTypeDevice);
    CHECK(card_bytes() > bytes);
    spinner.require_spinning("a query");
  }
  CHECK(!freed);
  spinner.end();
  waiter.join();
}

void stream_ordered(Spinner& spinner, cudaStream_t other, void* scratch) {
  constexpr unsigned char kMark = 0x22;
  const std::size_t bytes = free_bytes() / 5 * 3 / (2 * kMiB) * (2 * kMiB);
  for (const bool free_is_behind : {true, false}) {
    void* block = nullptr;
    CHECK(cudaMallocAsync(&block, bytes, spinner.stream()));
    if (free_is_behind) spinner.start(block);
    CHECK(cudaFreeAsync(block, spinner.stream()));
    if (!free_is_behind) spinner.start(scratch);
    spinner.require_spinning("a free");
    CHECK(cudaMallocAsync(&block, bytes, other));
    spinner.require_spinning("an allocation");
    fill_by_kernel(block, bytes, kMark, other);
    // Time for the new work to run, if nothing holds it back.
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    if (!free_is_behind) report("ran_meanwhile", cudaStreamQuery(other) == cudaSuccess);
    cudaGetLastError();
    spinner.end();
    CHECK(cudaStreamSynchronize(other));
    CHECK(both_ends_hold(block, bytes, kMark));
    CHECK(cudaFreeAsync(block, other));
    CHECK(cudaStreamSynchronize(other));
  }
}

}  // namespace

int main(int argc, char** argv) {
  const std::string mode = argument(argc, argv, 1);
  settle();
  Spinner spinner(kGiveUpSeconds);
  const cudaStream_t other = make_stream(cudaStreamNonBlocking);

  // Loading a kernel waits for the GPU, so each runs once beforehand.
  void* scratch = allocate(kMiB);
  spinner.start(scratch);
  spinner.end();
  fill_by_kernel(scratch, kMiB, 0, other);
  CHECK(cudaDeviceSynchronize());

  if (mode == "run_on") {
    run_on(spinner, other);
  } else if (mode == "other_thread") {
    other_thread(spinner);
  } else if (mode == "stream_ordered") {
    stream_ordered(spinner, other, scratch);
  } else {
    fail("unknown mode " + mode);
  }
}
