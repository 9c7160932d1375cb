// The turns of several threads at once.
#include <algorithm>
#include <atomic>
#include <utility>

#include "peers/crew.h"
#include "peers/latencies.h"
#include "peers/player.h"
#include "peers/workloads.h"

namespace peers {
namespace {

class Crowd : public Workload {
 public:
  Crowd(const Entry& entry, std::vector<Script> scripts, std::vector<std::size_t> counts,
        const support::Cores& cores)
      : brief_(entry.brief),
        counts_(std::move(counts)),
        streams_(scripts.size()),
        peer_(entry.maker(entry.ahead)),
        seats_(scripts.size()),
        crew_(scripts.size(), cores) {
    crew_.run(seats_.size(), [&](std::size_t index) {
      auto& player = seats_[index].player;
      player = std::make_unique<Player>(*peer_, streams_[index], std::move(scripts[index]));
      if (!brief_) player->play(player->script().lap.size());
      player->wait();
    });
  }
  ~Crowd() override {
    crew_.run(seats_.size(), [&](std::size_t index) { seats_[index].player.reset(); });
  }

  Figures take_turn() override {
    Figures figures;
    for (const std::size_t count : counts_) {
      Race race{.absent = count};
      crew_.run(count, [&](std::size_t index) { run(race, seats_[index]); });
      double pairs_a_second = 0;
      for (std::size_t index = 0; index < count; ++index) {
        seats_[index].player->wait();
        pairs_a_second += seats_[index].pairs_a_second;
        latencies_.take_from(seats_[index].latencies);
      }
      const std::string suffix = "." + std::to_string(count);
      figures["pair" + suffix] = 1 / pairs_a_second;
      latencies_.move_to(figures, suffix);
    }
    return figures;
  }

 private:
  // When each part of a race ends, from the arrival of the last thread.
  static constexpr double kWarmAt = 3e-3;
  static constexpr double kCountedAt = 7e-3;
  static constexpr double kEarliestEnd = 7.3e-3;
  static constexpr std::size_t kStride = 16;  // calls between two looks at the clock

  struct alignas(128) Seat {
    std::unique_ptr<Player> player;
    Latencies latencies;
    double pairs_a_second = 0;
  };

  struct Race {
    std::atomic<std::size_t> absent;
    std::atomic<bool> started = false;
    support::Stopwatch watch{};
    alignas(128) std::atomic<std::size_t> timed_calls = 0;
  };

  // All threads count their calls in the same span of time, and keep calling on both sides of it.
  void run(Race& race, Seat& seat) const {
    if (--race.absent == 0) {
      race.watch = {};
      race.started = true;
    }
    while (!race.started) std::this_thread::yield();
    const support::Stopwatch watch = race.watch;

    // A slow peer makes only a few strides, so one that lies partly in the span counts in part.
    double strides = 0;
    double end = 0;
    while (end < kCountedAt) {
      seat.player->play(kStride);
      const double start = std::exchange(end, watch.seconds());
      if (start >= kWarmAt && end <= kCountedAt) {
        strides += 1;
      } else if (end > kWarmAt) {
        strides += (std::min(end, kCountedAt) - std::max(start, kWarmAt)) / (end - start);
      }
    }
    seat.pairs_a_second = strides * kStride / (2 * (kCountedAt - kWarmAt));
    if (brief_) return;

    do {
      seat.player->time_each(kStride, seat.latencies);
    } while ((race.timed_calls += kStride) < Latencies::kEnough || watch.seconds() < kEarliestEnd);
  }

  const bool brief_;
  const std::vector<std::size_t> counts_;
  const std::vector<Stream> streams_;  // all exist at every count, as a context wait takes longer with more
  const std::unique_ptr<Peer> peer_;
  std::vector<Seat> seats_;
  Latencies latencies_;
  Crew crew_;
};

}  // namespace

std::unique_ptr<Workload> crowd(const Entry& entry, std::vector<Script> scripts,
                                std::vector<std::size_t> counts, const support::Cores& cores) {
  return std::make_unique<Crowd>(entry, std::move(scripts), std::move(counts), cores);
}

}  // namespace peers
