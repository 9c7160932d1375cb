// busy_streams: several threads keep the GPU busy on cudaMalloc memory for over a second, each on its own
// stream, through kernels, copies, a texture object, a tensor map and a graph that is instantiated once.
// Every step feeds the next, so one lost write changes a digest.
#include <chrono>
#include <cstdint>
#include <thread>

#include "device_work.h"
#include "digest.h"
#include "support/memory.h"

using namespace support;

namespace {

constexpr int kLanes = 4;
constexpr int kRounds = 120;
constexpr std::chrono::milliseconds kLeastRound{10};
constexpr unsigned kWords = 2 << 20;
constexpr std::size_t kBytes = kWords * sizeof(unsigned);
constexpr unsigned kThreads = 256;
constexpr unsigned kTileWidth = 64;
constexpr unsigned kTileRows = 16;
constexpr unsigned kTileWords = kTileWidth * kTileRows;

// Few threads and many passes, so that it is still writing when a move that does not wait comes.
__global__ void stir(volatile unsigned* words, unsigned salt) {
  for (int pass = 0; pass < 16; ++pass) {
    for (unsigned i = blockIdx.x * kThreads + threadIdx.x; i < kWords; i += gridDim.x * kThreads)
      words[i] = words[i] * 1664525 + i + salt;
  }
}

__global__ void add_backwards(cudaTextureObject_t texture, unsigned* words) {
  const unsigned i = blockIdx.x * kThreads + threadIdx.x;
  words[i] = words[i] * 33 + tex1Dfetch<unsigned>(texture, kWords - 1 - i);
}

__global__ void add_tiles([[maybe_unused]] const __grid_constant__ CUtensorMap map,
                          [[maybe_unused]] unsigned* words) {
#if __CUDA_ARCH__ >= 900
  __shared__ alignas(128) unsigned tile[kTileWords];
  __shared__ std::uint64_t barrier;
  const auto tile_at = static_cast<unsigned>(__cvta_generic_to_shared(tile));
  const auto barrier_at = static_cast<unsigned>(__cvta_generic_to_shared(&barrier));
  if (threadIdx.x == 0) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(barrier_at) : "memory");
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  }
  __syncthreads();
  if (threadIdx.x == 0) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier_at),
                 "r"(kTileWords * 4)
                 : "memory");
    asm volatile(
        "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
        " [%0], [%1, {%2, %3}], [%4];" ::"r"(tile_at),
        "l"(&map), "r"(0), "r"(blockIdx.x * kTileRows), "r"(barrier_at)
        : "memory");
  }
  for (unsigned arrived = 0; arrived == 0;) {
    asm volatile(
        "{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], 0; selp.u32 %0, 1, 0, p; }"
        : "=r"(arrived)
        : "r"(barrier_at)
        : "memory");
  }
  for (unsigned i = threadIdx.x; i < kTileWords; i += kThreads)
    words[blockIdx.x * kTileWords + i] += tile[i] >> 7;
#endif
}

bool has_tensor_maps() {
  int major = 0;
  CHECK(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0));
  return major >= 9;
}

CUtensorMap tiles_of(unsigned* words) {
  const cuuint64_t sizes[] = {kTileWidth, kWords / kTileWidth};
  const cuuint64_t row_bytes[] = {kTileWidth * sizeof(unsigned)};
  const cuuint32_t box[] = {kTileWidth, kTileRows};
  const cuuint32_t steps[] = {1, 1};
  alignas(128) CUtensorMap map{};
  CHECK(cuTensorMapEncodeTiled(&map, CU_TENSOR_MAP_DATA_TYPE_UINT32, 2, words, sizes, row_bytes, box, steps,
                               CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_NONE,
                               CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE));
  return map;
}

class Lane {
 public:
  explicit Lane(unsigned number) : number_(number) {
    cudaResourceDesc resource{};
    resource.resType = cudaResourceTypeLinear;
    resource.res.linear = {first_, cudaCreateChannelDesc<unsigned>(), kBytes};
    const cudaTextureDesc sampling{};
    CHECK(cudaCreateTextureObject(&texture_, &resource, &sampling, nullptr));

    cudaGraph_t graph = nullptr;
    CHECK(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeThreadLocal));
    CHECK(cudaMemcpyAsync(third_, second_, kBytes, cudaMemcpyDefault, stream_));
    stir<<<64, kThreads, 0, stream_>>>(third_, number_);
    CHECK(cudaStreamEndCapture(stream_, &graph));
    CHECK(cudaGraphInstantiate(&graph_, graph));
    CHECK(cudaGraphDestroy(graph));
  }

  void run() const {
    CHECK(cudaSetDevice(0));
    const bool with_tiles = has_tensor_maps();
    for (unsigned* words : {first_, second_}) CHECK(cudaMemsetAsync(words, number_, kBytes, stream_));
    for (int round = 0; round < kRounds; ++round) {
      const auto next = std::chrono::steady_clock::now() + kLeastRound;
      stir<<<64, kThreads, 0, stream_>>>(first_, round);
      add_backwards<<<kWords / kThreads, kThreads, 0, stream_>>>(texture_, second_);
      CHECK(cudaGraphLaunch(graph_, stream_));
      if (with_tiles) add_tiles<<<kWords / kTileWords, kThreads, 0, stream_>>>(tiles_of(third_), first_);
      CHECK(cudaGetLastError());
      if (round % 10 == 0) stir_in_new_block(second_);
      CHECK(cudaStreamSynchronize(stream_));
      std::this_thread::sleep_until(next);
    }
  }

  void print_digests() const {
    digest_device("kernel." + std::to_string(number_), first_, kWords);
    digest_device("texture." + std::to_string(number_), second_, kWords);
    digest_device("graph." + std::to_string(number_), third_, kWords);
  }

 private:
  static unsigned* new_block() { return static_cast<unsigned*>(allocate(kBytes)); }

  void stir_in_new_block(unsigned* words) const {
    unsigned* block = new_block();
    CHECK(cudaMemcpyAsync(block, words, kBytes, cudaMemcpyDefault, stream_));
    stir<<<64, kThreads, 0, stream_>>>(block, 0);
    CHECK(cudaMemcpyAsync(words, block, kBytes, cudaMemcpyDefault, stream_));
    CHECK(cudaFree(block));
  }

  const unsigned number_;
  const cudaStream_t stream_ = make_stream(cudaStreamNonBlocking);
  unsigned* const first_ = new_block();
  unsigned* const second_ = new_block();
  unsigned* const third_ = new_block();
  cudaTextureObject_t texture_ = 0;
  cudaGraphExec_t graph_ = nullptr;
};

}  // namespace

int main() {
  allocate(1);
  say("started");
  std::vector<Lane> lanes;
  for (int number = 0; number < kLanes; ++number) lanes.emplace_back(number);
  std::vector<std::thread> threads;
  for (const Lane& lane : lanes) threads.emplace_back(&Lane::run, &lane);
  for (std::thread& thread : threads) thread.join();
  for (const Lane& lane : lanes) lane.print_digests();
}
