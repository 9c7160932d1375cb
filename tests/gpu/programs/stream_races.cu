// stream_races <small|roomy|short>.<case>...: frees a block that slow, old work is still going to write,
// allocates as much again, and writes the new block. With `short` a block takes over half of the memory, so
// the second must be the first. For each argument it reports:
//   .same         whether the new block has the old one's address
//   .early        whether it was handed out before the old work had ended
//   .wrong_words  how much of it the old work spoiled
#include <functional>
#include <map>
#include <thread>

#include "device_work.h"
#include "support/card.h"

using namespace support;

namespace {

constexpr unsigned long long kDelayNanoseconds = 60'000'000;
constexpr unsigned char kOld = 0x11;
constexpr unsigned char kNew = 0x22;

// One thread block, which leaves the rest of the GPU to the new work. It tells the host through `ended`,
// since an event would itself order streams.
__global__ void write_late(unsigned* words, std::size_t count, volatile int* ended) {
  const unsigned long long end = device_nanoseconds() + kDelayNanoseconds;
  while (device_nanoseconds() < end) __nanosleep(1000);
  words[threadIdx.x * (count / blockDim.x)] = kOld * 0x01010101U;
  *ended = 1;
}

__global__ void count_wrong(const unsigned* words, std::size_t count, unsigned* wrong) {
  unsigned found = 0;
  for (std::size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
    found += words[i] != kNew * 0x01010101U;
  }
  if (found != 0) atomicAdd(wrong, found);
}

void on_other_thread(const std::function<void()>& body) {
  std::thread([&] {
    CHECK(cudaSetDevice(0));
    body();
  }).join();
}

class Races {
 public:
  // Loading a kernel waits for the GPU, and would hide a race, so each runs once here.
  Races() {
    CHECK(cudaHostAlloc(&ended_, sizeof *ended_, cudaHostAllocMapped));
    old_block_ = new_block_ = allocate(bytes_);
    start_old_work(cudaStreamPerThread);
    CHECK(cudaDeviceSynchronize());
    fill_by_kernel(new_block_, bytes_, kNew, other_);
    CHECK(wrong_words() == 0);
    CHECK(cudaFree(new_block_));
  }

  void run(const std::string& name, const std::string& which, std::size_t bytes) {
    CHECK(cases_.count(which) == 1);
    bytes_ = bytes;
    CHECK(cudaDeviceSynchronize());
    cases_.at(which)();
    const unsigned wrong = wrong_words();
    report(name + ".same", new_block_ == old_block_);
    report(name + ".early", early_);
    report(name + ".wrong_words", wrong);
    CHECK(cudaFree(new_block_));
  }

 private:
  void* allocate_on(cudaStream_t stream) const {
    void* block = nullptr;
    CHECK(cudaMallocAsync(&block, bytes_, stream));
    return block;
  }

  void start_old_work(cudaStream_t stream) {
    *ended_ = 0;
    write_late<<<1, 256, 0, stream>>>(static_cast<unsigned*>(old_block_), bytes_ / 4, ended_);
    CHECK(cudaGetLastError());
  }

  void free_in_use(cudaStream_t allocating, cudaStream_t working, cudaStream_t freeing) {
    old_block_ = allocate_on(allocating);
    CHECK(cudaStreamSynchronize(allocating));
    start_old_work(working);
    CHECK(cudaFreeAsync(old_block_, freeing));
  }

  void free_in_use(cudaStream_t stream) { free_in_use(stream, stream, stream); }

  void got(void* block) {
    new_block_ = block;
    early_ = *static_cast<volatile int*>(ended_) == 0;
  }

  void write_new(cudaStream_t stream) { fill_by_kernel(new_block_, bytes_, kNew, stream); }

  void reuse_on(cudaStream_t stream) {
    got(allocate_on(stream));
    write_new(stream);
  }

  // The driver refuses until the program has waited for the free.
  void reuse_by_malloc() {
    void* block = try_allocate(bytes_);
    if (block == nullptr) CHECK(cudaDeviceSynchronize());
    got(block != nullptr ? block : allocate(bytes_));
    write_new(other_);
  }

  // The second of the two small frees has nothing to wait for.
  void free_after_skipped_wait(const std::function<void()>& launch) {
    old_block_ = allocate(bytes_);
    void* const small[] = {allocate(kKiB), allocate(kKiB)};
    for (void* block : small) CHECK(cudaFree(block));
    launch();
    CHECK(cudaFree(old_block_));
    reuse_by_malloc();
  }

  unsigned wrong_words() {
    unsigned wrong = 0;
    CHECK(cudaDeviceSynchronize());
    CHECK(cudaMemset(counter_, 0, sizeof wrong));
    count_wrong<<<1024, 256>>>(static_cast<unsigned*>(new_block_), bytes_ / 4, counter_);
    CHECK(cudaGetLastError());
    CHECK(cudaMemcpy(&wrong, counter_, sizeof wrong, cudaMemcpyDeviceToHost));
    return wrong;
  }

  unsigned* const counter_ = static_cast<unsigned*>(allocate(sizeof(unsigned)));
  const cudaStream_t own_ = make_stream(cudaStreamNonBlocking);
  const cudaStream_t other_ = make_stream(cudaStreamNonBlocking);
  const cudaStream_t blocking_[2] = {make_stream(cudaStreamDefault), make_stream(cudaStreamDefault)};
  int* ended_ = nullptr;
  std::size_t bytes_ = kMiB;
  void* old_block_ = nullptr;
  void* new_block_ = nullptr;
  bool early_ = false;

  const std::map<std::string, std::function<void()>> cases_{
      {"same_stream",
       [this] {
         free_in_use(own_);
         reuse_on(own_);
       }},
      {"other_stream",
       [this] {
         free_in_use(own_);
         reuse_on(other_);
       }},
      {"malloc",
       [this] {
         free_in_use(own_);
         reuse_by_malloc();
       }},
      {"destroyed_stream",
       [this] {
         const cudaStream_t brief = make_stream(cudaStreamNonBlocking);
         free_in_use(brief);
         CHECK(cudaStreamDestroy(brief));
         reuse_on(other_);
       }},
      {"other_threads_stream",
       [this] {
         free_in_use(cudaStreamPerThread);
         on_other_thread([this] { reuse_on(cudaStreamPerThread); });
       }},
      {"freed_elsewhere",
       [this] {
         free_in_use(other_, own_, own_);
         reuse_on(other_);
       }},
      {"through_legacy",
       [this] {
         free_in_use(cudaStreamLegacy, blocking_[0], cudaStreamLegacy);
         got(allocate_on(cudaStreamLegacy));
         write_new(blocking_[1]);
       }},
      {"behind_legacy",
       [this] {
         free_in_use(blocking_[0], cudaStreamLegacy, blocking_[0]);
         got(allocate_on(blocking_[0]));
         CHECK(cudaStreamSynchronize(blocking_[0]));
         write_new(other_);
       }},
      {"after_skipped_wait", [this] { free_after_skipped_wait([this] { start_old_work(own_); }); }},
      {"after_other_threads_launch",
       [this] { free_after_skipped_wait([this] { on_other_thread([this] { start_old_work(own_); }); }); }},
  };
};

}  // namespace

int main(int argc, char** argv) {
  settle();
  Races races;
  const std::map<std::string, std::size_t> sizes{
      {"small", 4 * kKiB}, {"roomy", 64 * kMiB}, {"short", free_bytes() / 5 * 3 / (2 * kMiB) * (2 * kMiB)}};
  say("started");
  for (int i = 1; i < argc; ++i) {
    const std::string name = argv[i];
    const std::size_t dot = name.find('.');
    CHECK(dot != std::string::npos && sizes.count(name.substr(0, dot)) == 1);
    races.run(name, name.substr(dot + 1), sizes.at(name.substr(0, dot)));
  }
}
