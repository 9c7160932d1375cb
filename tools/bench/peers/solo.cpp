// The turns of one thread.
#include <utility>

#include "peers/latencies.h"
#include "peers/player.h"
#include "peers/workloads.h"

namespace peers {
namespace {

class Solo : public Workload {
 public:
  Solo(const Entry& entry, Script script, std::unique_ptr<Kernel> kernel)
      : brief_(entry.brief),
        kernel_(std::move(kernel)),
        peer_(entry.maker(entry.ahead)),
        player_(*peer_, stream_, std::move(script), kernel_.get()) {
    // From the second lap on, each finds the same sizes alive.
    if (!brief_) player_.play(player_.script().lap.size());
    player_.wait();
  }

  Figures take_turn() override {
    Figures figures = brief_ ? take_brief_turn() : take_full_turn();
    latencies_.move_to(figures);
    if (kernel_ != nullptr) figures["launch"] = time_launches();
    player_.wait();
    return figures;
  }

 private:
  static constexpr double kWarmUpSeconds = 0.5e-3;
  static constexpr double kTimedSeconds = 1e-3;
  static constexpr double kBriefSeconds = 10e-3;

  Figures take_full_turn() {
    time_pairs(kWarmUpSeconds);
    const double pair = time_pairs(kTimedSeconds);
    while (latencies_.size() < Latencies::kEnough) {
      player_.time_each(player_.script().batch, latencies_);
      drain();
    }
    return {{"pair", pair}};
  }

  // Reading the clock adds little to a slow call, so one run gives all figures.
  Figures take_brief_turn() {
    const support::Stopwatch watch;
    double seconds = 0;
    do {
      player_.time_each(player_.script().step, latencies_);
      seconds = watch.seconds();
    } while (seconds < kBriefSeconds && latencies_.size() < Latencies::kEnough);
    player_.wait();
    return {{"pair", 2 * seconds / latencies_.size()}};
  }

  double time_pairs(double least_seconds) {
    double seconds = 0;
    std::size_t calls = 0;
    for (; seconds < least_seconds; calls += player_.script().batch) {
      const support::Stopwatch watch;
      player_.play(player_.script().batch);
      seconds += watch.seconds();
      drain();
    }
    return 2 * seconds / calls;
  }

  double time_launches() {
    void* block = player_.address_of(kNeighbour);
    return support::seconds_per_call(static_cast<int>(player_.script().batch / 2),
                                     [&] { kernel_->launch(block, stream_); });
  }

  // Once the queue of launches is full, the host would time the GPU.
  void drain() const {
    if (kernel_ != nullptr) player_.wait();
  }

  const bool brief_;
  const Stream stream_;
  const std::unique_ptr<Kernel> kernel_;
  const std::unique_ptr<Peer> peer_;
  Player player_;
  Latencies latencies_;
};

}  // namespace

std::unique_ptr<Workload> solo(const Entry& entry, Script script) {
  return std::make_unique<Solo>(entry, std::move(script), nullptr);
}

std::unique_ptr<Workload> solo_with_launches(const Entry& entry, std::size_t bytes) {
  constexpr std::size_t kLaunches = 125;  // too few to fill the queue, even with an event after each
  Script script = pair_script(bytes);
  script.batch = 2 * kLaunches;
  return std::make_unique<Solo>(entry, std::move(script), std::make_unique<Kernel>());
}

}  // namespace peers
