// peer_rmm: RMM's pool, over cudaMalloc.
#include <rmm/mr/cuda_memory_resource.hpp>
#include <rmm/mr/pool_memory_resource.hpp>

#include "peers/peer.h"
#include "support/protocol.h"

namespace peers {
namespace {

// Free blocks merge only within one upstream allocation, so the pool is best off with a large first one. It
// has no maximum: with one, it would grow by half of what is left.
class Rmm : public Peer {
 public:
  explicit Rmm(std::size_t ahead) : pool_(rmm::mr::cuda_memory_resource(), ahead) {}

  void* allocate(std::size_t bytes, CUstream stream) override {
    return pool_.allocate(cuda::stream_ref(stream), bytes, rmm::CUDA_ALLOCATION_ALIGNMENT);
  }
  void free(void* block, std::size_t bytes, CUstream stream) override {
    pool_.deallocate(cuda::stream_ref(stream), block, bytes, rmm::CUDA_ALLOCATION_ALIGNMENT);
  }

 private:
  rmm::mr::pool_memory_resource pool_;
};

}  // namespace
}  // namespace peers

int main() {
  support::pause_at("ready");
  peers::run(peers::make<peers::Rmm>);
}
