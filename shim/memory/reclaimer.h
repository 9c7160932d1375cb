// Finds memory for a request that is short of it. The list of remedies is in reclaimer.cpp.
#pragma once

#include <array>
#include <atomic>
#include <optional>

#include "shim/base/timeouts.h"
#include "shim/driver/status.h"
#include "shim/meeting/neighbours.h"
#include "shim/pool/snapshot.h"

namespace hbmshim::memory {

// Whether an attempt must leave pool::spill_margin alone.
enum class Margin : std::uint8_t { kKeep, kUse };

// Whether a request would be refused without a split, or has another way.
enum class Urgency : std::uint8_t { kNeeded, kWanted };

// What the remedies act on: one request, and the device that it is for. Only split(), await_swap() and
// pause() wait.
class Supply {
 public:
  // Tries the request on the card, by whatever route it has. A failure has no other effect.
  virtual Status attempt(Margin margin) = 0;
  // Each of these returns whether it has served the request.
  virtual bool take_mapped() = 0;
  virtual bool take_mapped_spill() = 0;
  virtual bool spill() = 0;

  // The smaller of the card and the limit.
  virtual std::uint64_t capacity() = 0;
  // With all that neighbours might give back. Nothing if the device has no context that can tell.
  virtual std::optional<pool::MemorySnapshot> snapshot() = 0;
  // What cannot be had of `bytes`, as far as that is known.
  std::uint64_t missing(std::uint64_t bytes, const pool::Reach& reach) {
    const auto now = bytes > 0 ? snapshot() : std::nullopt;
    return now ? saturating_sub(bytes, now->obtainable(reach)) : 0;
  }
  virtual void refresh_quota() = 0;
  // Idle chunks, which are then not mapped ahead again for a while. Returns how much that was.
  virtual std::uint64_t give_back(std::uint64_t bytes) = 0;
  virtual bool trim_driver_pools() = 0;
  // The same for holes.
  virtual std::uint64_t split(std::uint64_t bytes, Urgency urgency) = 0;

  // Asks the group, for a limit, or else all on the card, until stop_asking. False if nobody is there.
  virtual bool ask_neighbours(Shortage::Of of, meeting::Offer offer) = 0;
  virtual bool have_all_answered() = 0;
  // Names those who have not answered, if that was `in_vain`.
  virtual void stop_asking(bool in_vain) = 0;

  // Waits for neighbours to swap out, until another attempt may succeed. False if there is no such prospect.
  virtual bool await_swap(const Shortage& shortage, Margin margin) = 0;
  virtual void stop_awaiting_swap(bool is_served) = 0;

  // What could be had now, as far as the figures tell. Nothing if there are none for the card.
  struct Room {
    std::optional<std::uint64_t> on_card;
    std::uint64_t under_limit = 0;
  };
  virtual Room room() = 0;
  // Tell the user and the administrator of a wait for room. A pause is false if Ctrl-C has ended it.
  virtual void begin_wait(const Shortage& shortage, Clock::duration longest) = 0;
  virtual bool pause(Clock::duration duration) = 0;
  virtual void end_wait() = 0;

  // Releases the deferred frees that the GPU is done with.
  virtual void reap() = 0;
  // Recalls the streams' caches and counts the frees that wait now.
  virtual std::size_t count_deferred_frees() = 0;
  // How many of these are left and worth waiting for.
  virtual std::size_t deferred_frees_left() = 0;
  // Whether more of them wait than is needed to keep the GPU busy. After note_stall, not until one is done.
  virtual bool has_backlog() = 0;
  virtual void note_stall() = 0;

 protected:
  ~Supply() = default;
};

struct Need {
  std::uint64_t bytes = 0;      // 0: unknown
  std::uint64_t spillable = 0;  // HBMSHIM_SPILL, for a request that can spill
  Clock::duration wait{};       // HBMSHIM_WAIT
  // How the first attempt failed. Nothing after a pool miss, where there has been none.
  std::optional<Status> failure;
  Wait for_gpu = timeouts::kGpuBeforeRefusal;  // for deferred frees, if it cannot spill
  bool may_swap = true;                        // neighbours, which may mean waiting for a turn
};

// One for each device. Thread-safe.
class Reclaimer {
 public:
  explicit Reclaimer(const Timer& timer = real_timer()) : timer_(timer) {}

  // Success, an error that is not about memory, or what was short in the end.
  Status run(Supply& supply, const Need& need);

 private:
  class Search;

  const Timer& timer_;
  std::array<std::atomic<Clock::time_point>, 2> no_asking_until_{};  // by Offer
};

}  // namespace hbmshim::memory
