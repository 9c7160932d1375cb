// What a peer is put through. Times are in seconds.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "peers/peer.h"
#include "peers/script.h"
#include "support/timing.h"

namespace peers {

using Figures = std::map<std::string, double>;

struct Entry {
  Maker maker;
  std::size_t ahead;
  bool brief;  // for a peer so slow that it gets only the calls that fit a few milliseconds
};

// It is set up on an unpinned thread, so that the threads which a peer starts do not inherit the timed core.
class Workload {
 public:
  Workload() = default;
  Workload(const Workload&) = delete;
  Workload& operator=(const Workload&) = delete;
  virtual ~Workload() = default;

  // Begins with a warm-up, as other peers have had the core and the GPU. Leaves the GPU idle.
  virtual Figures take_turn() = 0;
};

// One thread plays the script. pair: the mean time of an allocation and its free. p50, p99, p999: of single
// calls, as Latencies has them.
std::unique_ptr<Workload> solo(const Entry& entry, Script script);

// The same with a kernel launch between each allocation and its free, which counts in `pair` and not in the
// single calls. launch: the time of a launch alone.
std::unique_ptr<Workload> solo_with_launches(const Entry& entry, std::size_t bytes);

// A turn has so many threads play, for each of the counts. Thread i has script i, stream i and core i.
// pair.<count>: the inverse of all threads' pairs a second. p50.<count> and so on: of all their single calls.
std::unique_ptr<Workload> crowd(const Entry& entry, std::vector<Script> scripts,
                                std::vector<std::size_t> counts, const support::Cores& cores);

// step: the time to allocate a block, fill it on the GPU and free it. pair: the host's share of that in the
// peer. waits: 1 if a free returned only after the GPU's work.
std::unique_ptr<Workload> busy(const Entry& entry, std::size_t bytes);

// peak: the most bytes of the card beyond `baseline`. alive: the most that were asked for at once.
// allocations: those of a lap. first: the time of an allocation and its free in the first lap.
Figures weigh(const Entry& entry, Script script, std::size_t baseline);

}  // namespace peers
