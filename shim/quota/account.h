// What this process holds on one card, and its claim on the group's limit.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <optional>

#include "shim/base/lock_order.h"
#include "shim/base/poll.h"
#include "shim/ledger/ledger.h"

namespace hbmshim::quota {

// Physical bytes, by how they were come by.
enum class Category {
  kChunks,       // the pool's, idle ones too
  kFixed,        // the driver's own blocks, arrays and cuMemCreate
  kManaged,      // as requested
  kDriverPools,  // stream-ordered pools and graph memory, which the driver grows and shrinks by itself
  kOverhead,     // what the driver took unasked
  kCount,
};

struct Allowance {
  std::uint64_t limit = ledger::kNoLimit;
  std::uint64_t room = ledger::kNoLimit;  // what the group may still take
  std::uint64_t overdraft = 0;            // by how much it is over
  std::uint64_t others = 0;               // held by the other members
};

// The part of a charge that is not the pool's, for the trace.
struct Breakdown {
  std::uint64_t fixed = 0;
  std::uint64_t driver_pools = 0;
  std::uint64_t overhead = 0;
};

struct PoolUse {
  std::uint64_t live = 0;
  std::uint64_t idle = 0;
  std::uint64_t peak_busy = 0;  // since it was last published
};

// Thread-safe. Its lock is held across ledger calls, but never across the driver's.
class Account {
 public:
  Account(ledger::Ledger& ledger, std::size_t card) : ledger_(ledger), card_(card) {}

  // Before any other call. `listener` runs under the lock whenever the charge has changed.
  void on_change(std::function<void()> listener) { listener_ = std::move(listener); }

  Allowance allowance();
  std::uint64_t limit() { return ledger_.limit(card_); }
  // As the keeper or a claim has last seen it. It takes no lock.
  bool has_limit() const { return has_limit_.load(std::memory_order_relaxed); }
  std::uint64_t held(Category category) const;

  // For memory that the driver has already taken or let go of.
  void set(Category category, std::uint64_t bytes);
  // `refresh` reads the driver's pools and the overhead again. It runs without the lock.
  void refresh_if_stale(FunctionRef<void()> refresh);
  void mark_stale();

  // NVML's figure says what the overhead is only if no Charge changed the account while it was read.
  struct StableReading {
    std::uint64_t generation;
    std::uint64_t explained;  // chunks and fixed allocations
    // A free is under way, and may be off the card already. The reading is then only a lower bound.
    bool is_freeing;

    bool operator==(const StableReading&) const = default;
  };
  std::optional<StableReading> stable_reading() const;
  void set_overhead(const StableReading& since, std::uint64_t bytes);

  void publish(const PoolUse& pool);

  void publish_spilled(std::uint64_t bytes);
  void publish_splits(const ledger::Splits& totals) { ledger_.publish_splits(card_, totals); }

  // Returns how many there have been.
  std::uint64_t count_refusal();

 private:
  friend class Charge;
  friend class Freeing;

  ledger::Balance balance();

  std::uint64_t& entry(Category category) { return held_[static_cast<std::size_t>(category)]; }
  std::uint64_t total() const;
  void write_charge();

  ledger::Ledger& ledger_;
  const std::size_t card_;

  std::function<void()> listener_;
  std::atomic<bool> has_limit_ = false;

  mutable Ranked<Rank::kAccount> mutex_;
  std::array<std::uint64_t, static_cast<std::size_t>(Category::kCount)> held_{};
  std::uint64_t claims_ = 0;
  std::uint64_t written_ = 0;  // the charge in the ledger
  std::uint64_t told_ = 0;     // the total that the listener last heard of
  int open_charges_ = 0;
  int open_frees_ = 0;
  std::uint64_t generation_ = 0;
  Clock::time_point refreshed_;
  bool has_had_reading_ = false;  // an estimated overhead never has one
  Clock::time_point no_holding_until_;
  std::uint64_t busy_chunks_ = 0;  // when last published
  ledger::Figures figures_;
  ledger::Figures published_;
};

}  // namespace hbmshim::quota
