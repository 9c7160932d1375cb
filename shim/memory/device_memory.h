// The one owner of a device's memory: its pool, its spill pool, its streams' caches, its quota, its mover and
// its keeper.
#pragma once

#include "shim/config/settings.h"
#include "shim/driver/api.h"
#include "shim/driver/card.h"
#include "shim/meeting/standing.h"
#include "shim/memory/address_map.h"
#include "shim/memory/device_trace.h"
#include "shim/memory/graph_needs.h"
#include "shim/memory/mover.h"
#include "shim/memory/physicals.h"
#include "shim/memory/presence.h"
#include "shim/memory/request.h"
#include "shim/streams/stream_memory.h"
#include "shim/work/contexts.h"

namespace hbmshim::memory {

class DeviceMemory final : public quota::IdleChunks {
 public:
  // What all devices of the process have in common.
  struct Shared {
    const config::Settings& settings;
    const work::Contexts& contexts;
    work::Captures& captures;
    AddressMap& addresses;
    Physicals& physicals;
    pool::SpillBudget& spill_budget;
    meeting::Standing& standing;
    // Closed while the process leaves the card or is away, since a keeper's call at the Gate would bring it
    // back.
    Turnstile<1>& keepers;
    // For when another process has addressed this one about swap. No lock may be held.
    std::function<void()> on_addressed;
    trace::Recorder* recorder;
  };
  DeviceMemory(const driver::Card& card, std::unique_ptr<quota::DeviceQuota> quota, const Shared& shared);

  const driver::Card& card() const { return card_; }
  CUdevice ordinal() const { return card_.ordinal; }
  quota::DeviceQuota& quota() const { return *quota_; }
  // The most that the process can ever have there.
  std::uint64_t capacity() const { return std::min(card_.bytes, quota_->limit()); }
  const Shared& shared() const { return shared_; }
  const DeviceTrace& trace() const { return trace_; }
  pool::HostSupply& host() { return host_; }
  Physical::Home& physicals() { return physicals_; }
  Presence& presence() { return presence_; }
  streams::StreamMemory& streams() { return streams_; }
  Mover& mover() { return mover_; }
  GraphNeeds& graph_needs() { return graph_needs_; }

  // Null until it is open, and for good if the device runs without one.
  pool::Pool* pool() const { return pool_.load(std::memory_order_acquire); }
  pool::Pool* spill_pool() const { return spill_pool_.load(std::memory_order_acquire); }
  // The same, after opening it if that has not been tried. A context of the device must be current.
  pool::Pool* open_pool() {
    return pool_is_settled_.load(std::memory_order_acquire) ? pool() : open_pool_once();
  }
  bool runs_without_pool() const { return pool_is_settled_ && pool() == nullptr; }
  // Only with an open pool.
  const pool::Budget& budget() const { return budget_; }

  // Of the pools and the program's own handles together.
  std::uint64_t bytes_at(pool::Place place) const;
  // At most, if the card has that much free.
  std::uint64_t held_by_others(std::uint64_t free) const {
    return saturating_sub(card_.bytes, bytes_at(pool::Place::kCard) + free + context_bytes_);
  }
  // With the pins as of the last count_pins.
  meeting::Holding holding() const;
  void count_pins();

  // Holes that can never be taken back would strand memory, and small blocks leave few. And a small block
  // lies in one handle, as a network card needs it.
  bool serves_only_small_blocks() const { return may_be_registered_ || mover_.is_unmovable(); }
  std::uint64_t largest_block() const { return serves_only_small_blocks() ? heap::kSmallLimit : card_.bytes; }

  // A block from what the pool has mapped, or 0.
  CUdeviceptr take_mapped(std::uint64_t bytes, work::Context& owner) {
    pool::Pool* const open = pool();
    const CUdeviceptr hit = open != nullptr && bytes <= largest_block() ? open->allocate(bytes, &owner) : 0;
    if (hit != 0) presence_.note(Presence::Change::kAllocation, bytes);
    return hit;
  }
  // For any order but kDriverOnly, the pool must be open.
  Grant allocate(const Request& request, DriverAttempt driver);
  // Finds room for any other call, whose `attempt` has just failed.
  Status reclaim(const Need& need, FunctionRef<Status()> attempt);
  // Short if `bytes` from the driver would eat into the spill margin.
  Status check_spill_margin(std::uint64_t bytes);
  void note_refusal(std::uint64_t bytes);

  // `read_free` is the cuMemGetInfo by which to go. A context of the device must be current.
  CUresult snapshot(pool::MemorySnapshot& now, FunctionRef<CUresult(std::size_t& free)> read_free);
  CUresult snapshot(pool::MemorySnapshot& now) { return snapshot(now, kReadFree); }
  // The same, with what neighbours are sure to give back.
  CUresult snapshot_with_neighbours(pool::MemorySnapshot& now,
                                    FunctionRef<CUresult(std::size_t& free)> read_free);
  CUresult snapshot_with_neighbours(pool::MemorySnapshot& now) {
    return snapshot_with_neighbours(now, kReadFree);
  }
  // Nothing if the device has no context that can tell.
  std::optional<pool::MemorySnapshot> snapshot_in_any_context();
  // What the driver's pools and the streams' caches hold without using it. No snapshot counts that.
  std::uint64_t unused_in_caches();

  std::uint64_t give_back(std::uint64_t bytes) override {
    return pool() != nullptr ? pool()->give_back(bytes) : 0;
  }
  std::uint64_t room_after_giving_back() override;
  // Shrinks the pool by what the live managed memory and the headroom need.
  void give_back_surplus();
  // Releases the deferred frees that the GPU is done with, and gives back what spill no longer needs.
  void reap();
  // The deferred frees and streams' fences that came before then, and can still be expected to pass.
  std::size_t waiting(work::Moment before) const {
    return shared_.contexts.waiting_blocks(ordinal(), before).total() +
           streams_.waiting(Clock::now() - timeouts::kStreamFrees, before);
  }

  // Lets another device reach the pools, whether they are there yet or not.
  CUresult allow_peer(CUdevice peer);
  bool is_open_to(CUdevice peer) const { return peer == ordinal() || allowed_peers_[peer]; }

  // No lock may be held.
  void ensure_keeper();
  void context_registered();
  // No work of it is left, and it is no longer among the Contexts.
  void context_ended(const work::Context& ended);

  // Tells the ledger, and then the trace, how the charge is made up.
  void publish_figures(std::uint64_t peak_busy);
  void record_sample();

 private:
  friend class DeviceSupply;
  friend class Presence;

  static constexpr auto kReadFree = [](std::size_t& free) {
    std::size_t total = 0;
    return driver::cuMemGetInfo_v2(&free, &total);
  };

  // That each of the two pools may reserve.
  std::uint64_t addresses() const;
  pool::Pool* open_pool_once();
  pool::Pool* open_spill_pool();
  pool::Pool* make_pool(std::unique_ptr<pool::Backing> backing, const pool::Pool::Options& options);

  const driver::Card card_;
  const std::unique_ptr<quota::DeviceQuota> quota_;
  const Shared shared_;
  const std::uint64_t context_bytes_;
  const bool may_be_registered_;
  DeviceTrace trace_;
  pool::HostSupply host_{card_.ordinal, shared_.spill_budget, *quota_};
  Physical::Home physicals_{card_.ordinal, *quota_, host_};
  streams::StreamMemory streams_;
  Reclaimer reclaimer_;
  Mover mover_;
  GraphNeeds graph_needs_;
  Presence presence_{*this};

  std::atomic<bool> has_keeper_ = false;
  std::atomic<std::uint64_t> pinned_in_pools_ = 0;

  Ranked<Rank::kOpening> opening_mutex_;  // for writing the rest
  std::atomic<bool> pool_is_settled_ = false;
  std::atomic<pool::Pool*> pool_ = nullptr;
  pool::Budget budget_;
  std::atomic<bool> spill_is_settled_ = false;
  std::atomic<pool::Pool*> spill_pool_ = nullptr;
  std::vector<std::atomic<bool>> allowed_peers_;  // by ordinal
};

}  // namespace hbmshim::memory
