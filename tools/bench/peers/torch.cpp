// PyTorch's cache, called without the interpreter or a tensor in between. It must match the installed
// PyTorch, so it is compiled when the benchmark runs; workloads/torch_peer.py loads it.
#include <c10/cuda/CUDACachingAllocator.h>

#include "peers/peer.h"

namespace peers {
namespace {

namespace cache = c10::cuda::CUDACachingAllocator;

class Torch : public Peer {
 public:
  explicit Torch(std::size_t /*ahead*/) {}
  ~Torch() override { cache::emptyCache(); }

  void* allocate(std::size_t bytes, CUstream stream) override {
    return cache::raw_alloc_with_stream(bytes, stream);
  }
  void free(void* block, std::size_t, CUstream) override { cache::raw_delete(block); }
};

}  // namespace
}  // namespace peers

extern "C" void run_torch_peer() { peers::run(peers::make<peers::Torch>); }
