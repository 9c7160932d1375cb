// Frees a block while a kernel spins until the host ends it. Should the host get stuck, the kernel gives up
// by itself, and the program fails.
//   spinning run_on        the free, later allocations and kernels on other streams all complete meanwhile
//   spinning other_thread  the free waits, and another thread allocates, queries and ends the kernel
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
  } else {
    fail("unknown mode " + mode);
  }
}
