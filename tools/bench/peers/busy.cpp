// Allocations and frees while the GPU is at work on the blocks.
#include "peers/device.h"
#include "peers/workloads.h"

namespace peers {
namespace {

class Busy : public Workload {
 public:
  Busy(const Entry& entry, std::size_t bytes) : bytes_(bytes), peer_(entry.maker(entry.ahead)) {}

  Figures take_turn() override {
    const bool waits = free_waits();  // serves as the warm-up too
    double in_peer = 0;
    const support::Stopwatch whole;
    for (int step = 0; step < kSteps; ++step) {
      const support::Stopwatch allocating;
      void* block = peer_->allocate(bytes_, stream_);
      in_peer += allocating.seconds();
      fill(block);
      const support::Stopwatch freeing;
      peer_->free(block, bytes_, stream_);
      in_peer += freeing.seconds();
    }
    CHECK(cuStreamSynchronize(stream_));
    const double step = whole.seconds() / kSteps;
    return {{"step", step}, {"pair", in_peer / kSteps}, {"waits", waits}};
  }

 private:
  static constexpr int kSteps = 50;

  void fill(void* block) const {
    CHECK(cuMemsetD8Async(reinterpret_cast<CUdeviceptr>(block), 1, bytes_, stream_));
  }

  bool free_waits() {
    void* block = peer_->allocate(bytes_, stream_);
    for (int count = 0; count < kSteps; ++count) fill(block);
    peer_->free(block, bytes_, stream_);
    const CUresult state = cuStreamQuery(stream_);
    CHECK(cuStreamSynchronize(stream_));
    return state == CUDA_SUCCESS;
  }

  const std::size_t bytes_;
  const Stream stream_;
  const std::unique_ptr<Peer> peer_;
};

}  // namespace

std::unique_ptr<Workload> busy(const Entry& entry, std::size_t bytes) {
  return std::make_unique<Busy>(entry, bytes);
}

}  // namespace peers
