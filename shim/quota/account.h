// What this process holds on one card, and its claim on the group's limit.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>

#include "shim/base/background.h"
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
  std::uint64_t others_idle = 0;
};

// Thread-safe. Its lock is the innermost, and is held across ledger calls but never across the driver's.
class Account {
 public:
  // `refresh` brings the elastic and overhead books up to date. It runs before a claim, without the lock.
  Account(ledger::Ledger& ledger, std::size_t card, std::function<void()> refresh);

  Allowance allowance();
  // As last seen, which is some milliseconds ago at most. It takes no lock.
  bool has_limit() const { return has_limit_.load(std::memory_order_relaxed); }
  std::uint64_t held(Category book) const;

  // For memory that the driver has already taken or let go of.
  void set(Category book, std::uint64_t bytes);
  // The next claim must not trust the books without a refresh.
  void doubt();

  // A reading of the driver's own figure says what the overhead is only if the books stood still meanwhile.
  struct StableReading {
    std::uint64_t generation;
    std::uint64_t explained;  // chunks and fixed allocations
    // A free is under way, and may be off the card already. The reading is then only a lower bound.
    bool is_freeing;

    bool operator==(const StableReading&) const = default;
  };
  std::optional<StableReading> stable_reading() const;
  void set_overhead(const StableReading& since, std::uint64_t bytes);

  struct PoolUse {
    std::uint64_t live = 0;
    std::uint64_t idle = 0;
    std::uint64_t peak_busy = 0;  // since the last call
  };
  void publish(const PoolUse& pool);

  void publish_spilled(std::uint64_t bytes);

  // Returns how many there have been.
  std::uint64_t count_refusal();

 private:
  friend class Charge;
  friend class Freeing;

  ledger::Balance balance();
  void refresh_if_stale();
  std::uint64_t& entry(Category book) { return books_[static_cast<std::size_t>(book)]; }
  std::uint64_t booked() const;
  void write_charge();

  ledger::Ledger& ledger_;
  const std::size_t card_;
  const std::function<void()> refresh_;

  std::atomic<bool> has_limit_ = false;

  mutable std::mutex mutex_;
  std::array<std::uint64_t, static_cast<std::size_t>(Category::kCount)> books_{};
  std::uint64_t claims_ = 0;
  std::uint64_t written_ = 0;  // the charge in the ledger
  int open_charges_ = 0;
  int open_frees_ = 0;
  std::uint64_t generation_ = 0;
  Clock::time_point refreshed_;
  bool has_had_reading_ = false;  // a blind gauge never gives one
  Clock::time_point no_holding_until_;
  std::uint64_t busy_chunks_ = 0;  // when last published
  ledger::Figures figures_;
  ledger::Figures published_;
};

}  // namespace hbmshim::quota
