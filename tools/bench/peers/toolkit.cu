// peer_toolkit <malloc|async|cub>: the peers that come with the CUDA toolkit.
#include <cub/util_allocator.cuh>
#include <map>

#include "hbmshim.h"
#include "peers/peer.h"
#include "support/async_pair.h"
#include "support/memory.h"

namespace peers {
namespace {

// The driver's allocators, or the shim's if that is preloaded.
class Interposable : public Peer {
 public:
  explicit Interposable(std::size_t ahead) : ahead_(ahead) {}
  ~Interposable() override {
    if (ahead_ == 0) hbmshim_trim(0, 0, nullptr);  // does nothing without the shim
  }

 private:
  std::size_t ahead_;
};

class Malloc : public Interposable {
 public:
  using Interposable::Interposable;

  void* allocate(std::size_t bytes, CUstream) override { return support::allocate(bytes); }
  void free(void* block, std::size_t, CUstream) override { CHECK(cudaFree(block)); }
};

class Async : public Interposable {
 public:
  explicit Async(std::size_t ahead) : Interposable(ahead) { support::keep_async_pool_warm(); }
  ~Async() override {
    cudaMemPool_t pool = nullptr;
    CHECK(cudaDeviceGetDefaultMemPool(&pool, 0));
    CHECK(cudaDeviceSynchronize());
    CHECK(cudaMemPoolTrimTo(pool, 0));
  }

  void* allocate(std::size_t bytes, CUstream stream) override {
    void* block = nullptr;
    CHECK(cudaMallocAsync(&block, bytes, stream));
    return block;
  }
  void free(void* block, std::size_t, CUstream stream) override { CHECK(cudaFreeAsync(block, stream)); }
};

// By default, CUB has bins in powers of 8, and caches no block above 2 MiB and 6 MiB in all. Here it has the
// finest bins that it can, and no bounds.
class Cub : public Peer {
 public:
  explicit Cub(std::size_t /*ahead*/) : cache_(/*bin_growth=*/2U, /*min_bin=*/8U) {}

  void* allocate(std::size_t bytes, CUstream stream) override {
    void* block = nullptr;
    CHECK(cache_.DeviceAllocate(0, &block, bytes, stream));
    return block;
  }
  // Naming the device here would make CUB set it twice.
  void free(void* block, std::size_t, CUstream) override { CHECK(cache_.DeviceFree(block)); }

 private:
  cub::CachingDeviceAllocator cache_;
};

}  // namespace
}  // namespace peers

int main(int argc, char** argv) {
  using namespace peers;
  const std::map<std::string, Maker> makers{
      {"malloc", make<Malloc>}, {"async", make<Async>}, {"cub", make<Cub>}};
  const auto maker = makers.find(support::argument(argc, argv, 1));
  if (maker == makers.end()) support::fail(std::string("there is no peer called ") + argv[1]);
  support::pause_at("ready");
  run(maker->second);
}
