// holes_obstacles <kernel|callback|capture|other_threads_capture>: run under a limit. Asks for a block that
// only the holes can give while the obstacle keeps memory from moving, and again once it has gone.
// For `during` and `after` it reports `.granted` and `.seconds`.
#include <atomic>
#include <future>
#include <memory>

#include "../spinner.h"
#include "pool_state.h"
#include "survivors.h"

using namespace holes;
using namespace support;

namespace {

constexpr unsigned kGiveUpSeconds = 15;
constexpr std::size_t kPage = 2 * kMiB;

// Its constructor takes what it needs of the card. Once it has ended, it has cleared the block's first word.
class Obstacle {
 public:
  virtual ~Obstacle() = default;
  virtual void begin(void* block) = 0;
  // Fails unless it has lasted until now.
  virtual void end() = 0;
};

class SpinningKernel : public Obstacle {
 public:
  void begin(void* block) override { spinner_.start(block); }
  void end() override {
    spinner_.require_spinning("the request");
    spinner_.end();
  }

 private:
  Spinner spinner_{kGiveUpSeconds};
};

class BlockedCallback : public Obstacle {
 public:
  void begin(void* block) override {
    entered_ = released_ = gave_up_ = false;
    CHECK(cudaLaunchHostFunc(
        stream_, [](void* self) { static_cast<BlockedCallback*>(self)->wait(); }, this));
    CHECK(cudaMemsetAsync(block, 0, sizeof(unsigned), stream_));
    for (const Stopwatch watch; !entered_;) CHECK(watch.seconds() < 5);
  }
  void end() override {
    released_ = true;
    CHECK(cudaStreamSynchronize(stream_));
    CHECK(!gave_up_);
  }

 private:
  void wait() {
    entered_ = true;
    for (const Stopwatch watch; !released_ && !gave_up_; gave_up_ = watch.seconds() > kGiveUpSeconds)
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }

  const cudaStream_t stream_ = make_stream(cudaStreamNonBlocking);
  std::atomic<bool> entered_ = false;
  std::atomic<bool> released_ = false;
  std::atomic<bool> gave_up_ = false;
};

// Relaxed, as in the other modes the driver itself refuses cudaMalloc.
class OpenCapture : public Obstacle {
 public:
  void begin(void* block) override {
    CHECK(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeRelaxed));
    fill_by_kernel(block, sizeof(unsigned), 0, stream_);
  }
  void end() override {
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t executable = nullptr;
    CHECK(cudaStreamEndCapture(stream_, &graph));
    CHECK(cudaGraphInstantiate(&executable, graph));
    CHECK(cudaGraphLaunch(executable, stream_));
    CHECK(cudaStreamSynchronize(stream_));
  }

 private:
  const cudaStream_t stream_ = make_stream(cudaStreamNonBlocking);
};

std::unique_ptr<Obstacle> make_obstacle(const std::string& name) {
  if (name == "kernel") return std::make_unique<SpinningKernel>();
  if (name == "callback") return std::make_unique<BlockedCallback>();
  CHECK(name == "capture" || name == "other_threads_capture");
  return std::make_unique<OpenCapture>();
}

void* ask(const std::string& name, std::size_t bytes) {
  CHECK(cudaSetDevice(0));
  const Stopwatch watch;
  void* block = try_allocate(bytes);
  report(name + ".granted", block != nullptr);
  report(name + ".seconds", watch.seconds());
  return block;
}

}  // namespace

int main(int argc, char** argv) {
  const std::string name = argument(argc, argv, 1);
  pause_at("ready");
  Survivors survivors;
  const auto obstacle = make_obstacle(name);
  void* target = allocate(kPage);
  // Loading a kernel waits for the GPU and takes memory, so there is a rehearsal.
  obstacle->begin(target);
  obstacle->end();
  CHECK(cudaMemset(target, 1, kPage));
  CHECK(cudaDeviceSynchronize());
  pause_at("context");

  survivors.make_checkerboard(kPage);
  const std::size_t bytes = free_bytes() / 4 * 3;
  report("asked", bytes);
  report("holes", hole_bytes());

  obstacle->begin(target);
  const auto thread = name == "other_threads_capture" ? std::launch::async : std::launch::deferred;
  void* early = std::async(thread, ask, "during", bytes).get();
  survivors.require_intact("the first request");  // a launch, which a gate left closed would hold back
  obstacle->end();
  CHECK(both_ends_hold(target, sizeof(unsigned), 0));
  CHECK(cudaFree(early));

  if (void* block = ask("after", bytes)) {
    CHECK(cudaMemset(block, 255, bytes));
    CHECK(both_ends_hold(block, bytes, 255));
  }
  survivors.require_intact("the second request");
}
