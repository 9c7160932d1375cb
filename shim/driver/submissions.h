// Tells whether the process has given the GPU anything since an earlier moment.
#pragma once

#include <atomic>
#include <cstdint>

#include "shim/base/shard.h"
#include "shim/driver/loader.h"

namespace hbmshim::driver {

// A clock for the process, which moves on with the first submission after each reading. A submission is the
// start or end of a call with a Gate::Ticket, or the program's cuEventRecord.
class Submissions {
 public:
  Submissions() = delete;

  // A reading. None is ever 0.
  using Stamp = std::uint64_t;

  // Most submissions only read the clock.
  static void note() {
    if (clock_.load(std::memory_order_relaxed) % 2 == 0) clock_.fetch_or(1);
  }
  static Stamp stamp() {
    Stamp now = clock_.load();
    while (now % 2 != 0 && !clock_.compare_exchange_weak(now, now + 1)) {
    }
    return now + now % 2;
  }
  // At least every earlier stamp, and at most every later one.
  static Stamp peek() { return clock_.load(std::memory_order_relaxed); }
  static bool none_since(Stamp stamp) { return clock_.load() == stamp && are_all_seen(); }

  // A library that has been loaded may submit work without a Ticket, until somebody has looked at it.
  static bool are_all_seen() { return loads() == checked_loads_.load(std::memory_order_relaxed); }
  HBMSHIM_BEFORE_SANITIZERS static void note_load() { __atomic_fetch_add(&loads_, 1, __ATOMIC_SEQ_CST); }
  static std::uint64_t loads() { return std::atomic_ref(loads_).load(); }
  static void note_checked(std::uint64_t loads) { checked_loads_ = loads & ~kUnseen; }
  // For good.
  static void note_unseen() { std::atomic_ref(loads_).fetch_or(kUnseen); }
  static bool has_unseen() { return (loads() & kUnseen) != 0; }

 private:
  static constexpr std::uint64_t kUnseen = std::uint64_t{1} << 63;

  // Odd if there has been a submission since the last stamp.
  alignas(kApart) static inline constinit std::atomic<Stamp> clock_ = 1;
  alignas(kApart) static inline constinit std::uint64_t loads_ = 1;
  static inline constinit std::atomic<std::uint64_t> checked_loads_ = 0;
};

}  // namespace hbmshim::driver
