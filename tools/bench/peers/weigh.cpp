// How much of the card a peer takes for a script.
#include <algorithm>
#include <utility>

#include "peers/player.h"
#include "peers/workloads.h"

namespace peers {
namespace {

// A pool may grow further in the second lap.
constexpr int kWeighedLaps = 2;

std::size_t most_alive(const Script& script) {
  std::vector<std::size_t> sizes(script.blocks);
  std::size_t alive = 0;
  std::size_t most = 0;
  const auto follow = [&](const std::vector<Call>& calls) {
    for (const Call& call : calls) {
      alive = alive + call.bytes - std::exchange(sizes[call.block], call.bytes);
      most = std::max(most, alive);
    }
  };
  follow(script.setup);
  for (int lap = 0; lap < kWeighedLaps; ++lap) follow(script.lap);
  return most;
}

}  // namespace

Figures weigh(const Entry& entry, Script script, std::size_t baseline) {
  const std::size_t calls = script.lap.size();
  Figures figures{{"allocations", calls / 2}, {"alive", most_alive(script)}};

  const Stream stream;
  const auto peer = entry.maker(0);
  Player player(*peer, stream, std::move(script));
  std::size_t peak = std::max(baseline, used_bytes());
  double first = 0;
  for (int lap = 0; lap < (entry.brief ? 1 : kWeighedLaps); ++lap) {
    player.time_each(calls, [&](const Call& call, double seconds) {
      if (lap == 0) first += seconds;
      if (!call.frees()) peak = std::max(peak, used_bytes());
    });
  }
  figures["first"] = 2 * first / calls;
  figures["peak"] = peak - baseline;
  return figures;
}

}  // namespace peers
