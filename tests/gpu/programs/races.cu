// races: frees a block that slow, old work is still going to write, allocates again, and writes the new
// block through a stream that nothing orders behind the old work. For each case
// `<roomy|short>.<old work>.<new work>` it reports:
//   .wrong_words  how much of the new block the old work spoiled
//   .early        whether the free returned before the old work had ended
#include <functional>

#include "device_work.h"
#include "support/card.h"

using namespace support;

namespace {

constexpr std::size_t kBytes = 512 * kMiB;
constexpr unsigned long long kDelayNanoseconds = 40'000'000;
constexpr unsigned char kOld = 0x11;
constexpr unsigned char kNew = 0x22;

__device__ void wait_a_while() {
  const unsigned long long end = device_nanoseconds() + kDelayNanoseconds;
  while (device_nanoseconds() < end) __nanosleep(1000);
}

__global__ void delay() { wait_a_while(); }

// One thread block, which leaves the rest of the GPU to the new work.
__global__ void write_late(unsigned* words) {
  wait_a_while();
  words[threadIdx.x * (kBytes / 4 / blockDim.x)] = kOld * 0x01010101U;
}

__global__ void count_wrong(const unsigned* words, unsigned* wrong) {
  unsigned found = 0;
  for (std::size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < kBytes / 4; i += gridDim.x * blockDim.x) {
    found += words[i] != kNew * 0x01010101U;
  }
  if (found != 0) atomicAdd(wrong, found);
}

void* block_of(unsigned char value) {
  void* block = allocate(kBytes);
  CHECK(cudaMemset(block, value, kBytes));
  return block;
}

class Races {
 public:
  Races() {
    CHECK(cudaEventCreateWithFlags(&old_work_ended_, cudaEventDisableTiming));
    CHECK(cudaDeviceSynchronize());
  }

  // Loading a kernel waits for the GPU, and would hide a race.
  void warm_up() {
    for (const Work& work : old_works_) CHECK(cudaStreamSynchronize(work.start(block_)));
    for (const Work& work : new_works_) CHECK(cudaStreamSynchronize(work.start(block_)));
    CHECK(wrong_words() == 0);
    destroy_later_stream();
  }

  void run_all(bool memory_is_short) {
    for (const Work& old_work : old_works_) {
      for (const Work& new_work : new_works_) {
        // With no room for a second block, the allocation after the free has to reuse the first.
        if (memory_is_short) fill_card(kBytes);
        run((memory_is_short ? "short." : "roomy.") + old_work.name + "." + new_work.name, old_work,
            new_work);
      }
    }
  }

 private:
  struct Work {
    std::string name;
    std::function<cudaStream_t(void* block)> start;  // returns the stream that it is queued on
  };

  void run(const std::string& name, const Work& old_work, const Work& new_work) {
    CHECK(cudaEventRecord(old_work_ended_, old_work.start(block_)));
    CHECK(cudaFree(block_));
    const cudaError_t state = cudaEventQuery(old_work_ended_);
    CHECK(state == cudaSuccess || state == cudaErrorNotReady);
    cudaGetLastError();

    block_ = allocate(kBytes);
    new_work.start(block_);
    CHECK(cudaDeviceSynchronize());
    report(name + ".wrong_words", wrong_words());
    report(name + ".early", state == cudaErrorNotReady);
    destroy_later_stream();
  }

  unsigned wrong_words() {
    unsigned wrong = 0;
    CHECK(cudaMemset(counter_, 0, sizeof wrong));
    count_wrong<<<1024, 256>>>(static_cast<unsigned*>(block_), counter_);
    CHECK(cudaGetLastError());
    CHECK(cudaMemcpy(&wrong, counter_, sizeof wrong, cudaMemcpyDeviceToHost));
    return wrong;
  }

  static cudaStream_t slow_kernel(void* block, cudaStream_t stream) {
    write_late<<<1, 256, 0, stream>>>(static_cast<unsigned*>(block));
    CHECK(cudaGetLastError());
    return stream;
  }

  static cudaStream_t delayed(cudaStream_t stream) {
    delay<<<1, 1, 0, stream>>>();
    CHECK(cudaGetLastError());
    return stream;
  }

  static cudaStream_t copy(void* block, const void* source, cudaStream_t stream) {
    CHECK(cudaMemcpyAsync(block, source, kBytes, cudaMemcpyDeviceToDevice, stream));
    return stream;
  }

  static cudaStream_t set(void* block, unsigned char value, cudaStream_t stream) {
    CHECK(cudaMemsetAsync(block, value, kBytes, stream));
    return stream;
  }

  static cudaStream_t fill_new(void* block, cudaStream_t stream) {
    fill_by_kernel(block, kBytes, kNew, stream);
    return stream;
  }

  // Updating the one executable graph needs no memory, which a full card may not have.
  cudaStream_t launch_graph(void* block) {
    cudaGraph_t graph = nullptr;
    CHECK(cudaStreamBeginCapture(blocking_, cudaStreamCaptureModeGlobal));
    fill_by_kernel(block, kBytes, kOld, delayed(blocking_));
    CHECK(cudaStreamEndCapture(blocking_, &graph));
    cudaGraphExecUpdateResultInfo update{};
    CHECK(executable_ == nullptr ? cudaGraphInstantiate(&executable_, graph)
                                 : cudaGraphExecUpdate(executable_, graph, &update));
    CHECK(cudaGraphDestroy(graph));
    CHECK(cudaGraphLaunch(executable_, blocking_));
    return blocking_;
  }

  void destroy_later_stream() {
    if (later_ != nullptr) CHECK(cudaStreamDestroy(later_));
    later_ = nullptr;
  }

  const void* const old_source_ = block_of(kOld);
  const void* const new_source_ = block_of(kNew);
  unsigned* const counter_ = static_cast<unsigned*>(allocate(sizeof(unsigned)));
  const cudaStream_t blocking_ = make_stream(cudaStreamDefault);
  const cudaStream_t non_blocking_ = make_stream(cudaStreamNonBlocking);
  const cudaStream_t writer_ = make_stream(cudaStreamNonBlocking);
  cudaStream_t later_ = nullptr;
  cudaEvent_t old_work_ended_ = nullptr;
  cudaGraphExec_t executable_ = nullptr;
  void* block_ = allocate(kBytes);

  const std::vector<Work> old_works_{
      {"kernel", [this](void* block) { return slow_kernel(block, blocking_); }},
      {"default_stream", [](void* block) { return slow_kernel(block, cudaStreamLegacy); }},
      {"per_thread_stream", [](void* block) { return slow_kernel(block, cudaStreamPerThread); }},
      {"non_blocking_stream", [this](void* block) { return slow_kernel(block, non_blocking_); }},
      {"copy", [this](void* block) { return copy(block, old_source_, delayed(blocking_)); }},
      {"memset", [this](void* block) { return set(block, kOld, delayed(blocking_)); }},
      {"graph", [this](void* block) { return launch_graph(block); }},
  };
  const std::vector<Work> new_works_{
      {"kernel", [this](void* block) { return fill_new(block, writer_); }},
      {"later_stream",
       [this](void* block) { return fill_new(block, later_ = make_stream(cudaStreamNonBlocking)); }},
      {"copy", [this](void* block) { return copy(block, new_source_, writer_); }},
      {"memset", [this](void* block) { return set(block, kNew, writer_); }},
  };
};

}  // namespace

int main() {
  settle();
  Races races;
  races.warm_up();
  races.run_all(false);
  races.run_all(true);
}
