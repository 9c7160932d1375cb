// How large a pool should be. Pure arithmetic: no driver, no clock, no lock.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <optional>

#include "shim/config/settings.h"
#include "shim/heap/geometry.h"
#include "shim/pool/snapshot.h"

namespace hbmshim::pool {

struct Resize {
  std::uint64_t map = 0;
  std::uint64_t give_back = 0;
  bool hold_off = false;   // somebody wants the memory: do not map ahead for a while
  bool has_plans = false;  // the mere passing of a second may change the decision
};

heap::Geometry geometry_for(const config::PoolSetting& setting, std::uint64_t card_bytes,
                            std::uint64_t limit = ledger::kNoLimit);

// What a setting comes to on one card.
struct Budget {
  std::uint64_t target = 0;    // to map ahead
  std::uint64_t headroom = 0;  // to leave free, for what the driver allocates by itself
  std::uint64_t chunk_bytes = 0;
  bool makes_way = false;  // for whoever else is on the card, unasked

  // The idle memory that it may keep beside those who cannot ask, so that a loop does not map a chunk each
  // time.
  std::uint64_t slack = 0;

  static Budget of(const config::PoolSetting& setting, const heap::Geometry& geometry,
                   std::uint64_t free_bytes, std::uint64_t room = ledger::kNoLimit);

  // What must go back so that `managed` bytes of managed memory find room. They look free until touched,
  // and nothing tells which have been, so all of them count.
  std::uint64_t surplus(const MemorySnapshot& now, std::uint64_t managed) const;
};

// What the keeper sees on one round.
struct Observation {
  std::chrono::steady_clock::time_point time;
  std::uint64_t peak_busy = 0;  // since the round before
  std::uint64_t managed = 0;
  bool alone = false;
  bool strangers = false;          // among the others are some that cannot ask
  bool asked = false;              // another process is short of memory
  bool only_small_blocks = false;  // which need nothing mapped ahead
};

// The keeper's decisions.
class Sizer {
 public:
  // Few enough that an allocation which has to map waits about a millisecond for its turn.
  static constexpr std::uint64_t kBatchChunks = 8;
  // The first step in giving back to somebody who did not say how much; each further step doubles.
  static constexpr std::uint64_t kFirstStep = 256 * kMiB;
  // Enough for the driver's calls that allocate a little and have no hook.
  static constexpr std::uint64_t kLeastHeadroom = 256 * kMiB;
  // A chunk that the pool need not keep goes back once it has been idle for one to two of these.
  static constexpr auto kWindow = std::chrono::milliseconds(500);

  // Once its peak has not risen for this long, a pool that makes way maps nothing ahead any more.
  static constexpr auto kSettling = std::chrono::seconds(10);
  // It then keeps the peak of the last one to two of these. Idle memory has to be watched over, at a cost.
  static constexpr auto kPeakWindow = std::chrono::seconds(30);

  explicit Sizer(const Budget& budget) : budget_(budget) {}

  Resize decide(const MemorySnapshot& now, const Observation& seen);

 private:
  using Time = std::chrono::steady_clock::time_point;

  // The most that was busy in the last one to two windows.
  struct RecentPeak {
    std::chrono::milliseconds window;
    Time start{};
    std::uint64_t in_window = 0;
    std::uint64_t before = 0;

    std::uint64_t update(const Observation& seen);
  };

  bool has_settled(const Observation& seen);

  Budget budget_;
  std::uint64_t step_ = kFirstStep;
  bool was_alone_ = false;
  RecentPeak hot_{kWindow};
  RecentPeak kept_{kPeakWindow};
  std::uint64_t peak_ = 0;
  std::optional<Time> peak_rose_at_;
  bool has_settled_ = false;
};

}  // namespace hbmshim::pool
