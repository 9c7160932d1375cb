// One visible device: its pool, once that is open, and the other processes on its card.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "shim/config/settings.h"
#include "shim/pool/spill_pool.h"
#include "shim/quota/device_quota.h"
#include "shim/sharing/neighbours.h"
#include "shim/work/deferred_frees.h"
#include "tracer/format/records.h"

namespace hbmshim::runtime {

class Runtime;

class Device {
 public:
  Device(Runtime& runtime, CUdevice ordinal, int device_count);

  CUdevice ordinal() const { return ordinal_; }
  const CUuuid& uuid() const { return uuid_; }
  std::uint64_t card_bytes() const { return card_bytes_; }
  std::uint64_t pitch_alignment() const { return pitch_alignment_; }

  // Null unless the process has a limit or a group.
  DeviceQuota* meter() const { return meter_.get(); }
  quota::Account* account() const { return meter_ != nullptr ? &meter_->account : nullptr; }
  quota::Allowance allowance() const {
    return meter_ != nullptr ? meter_->account.allowance() : quota::Allowance{};
  }
  // Before any other thread knows of the device.
  void install_meter(ledger::Ledger& ledger);
  // Tells the ledger how the charge is made up.
  void publish_figures(std::uint64_t peak_busy);

  // Set by the keeper where only spill needs the books, and the card is so far from full that none can be
  // near.
  bool is_roomy() const { return roomy_.load(std::memory_order_relaxed); }
  void set_roomy(bool roomy) { roomy_.store(roomy, std::memory_order_relaxed); }
  bool has_keeper() const { return has_keeper_.load(std::memory_order_relaxed); }

  // Tells the trace, if that has changed.
  void record_sample();

  // The process has a context on this device. No lock may be held.
  void context_met();

  // Null until the pool is open, and for good if the device runs without one.
  pool::Pool* pool() const { return pool_.load(std::memory_order_acquire); }
  // The same, after opening it if that has not been tried. A context of the device must be current.
  pool::Pool* open_pool() { return settled_.load(std::memory_order_acquire) ? pool() : open_pool_once(); }
  bool runs_without_pool() const { return settled_ && pool() == nullptr; }
  // Only with an open pool.
  const pool::Budget& budget() const { return budget_; }

  // Null until it is open, and for good if spill is not set or cannot work here.
  pool::SpillPool* spill_pool() const { return spill_pool_.load(std::memory_order_acquire); }
  // The same, after opening it if that has not been tried.
  pool::SpillPool* open_spill_pool();

  sharing::Neighbours& neighbours();

  // This device, and then those that can have peer access to it.
  std::vector<CUdevice> reached_by() const;

  // Lets another device reach the pools and the growable buffers, whether they are there yet or not.
  CUresult grant(const Device& visitor);

  // Runs `work` with a context of this device current, and kept alive. False if there is none.
  bool in_any_context(FunctionRef<void()> work);

  // Releases the freed blocks that the GPU is done with, and gives back what spill no longer needs.
  void reap();
  // The blocks freed before then that the GPU is not known to be done with.
  std::size_t waiting_blocks(DeferredFrees::Moment before) const;

 private:
  pool::Pool* open_pool_once();
  void ensure_keeper();

  Runtime& runtime_;
  const CUdevice ordinal_;
  CUuuid uuid_{};
  std::uint64_t card_bytes_ = 0;
  std::uint64_t pitch_alignment_ = 0;
  std::unique_ptr<DeviceQuota> meter_;
  std::atomic<bool> has_keeper_ = false;
  std::atomic<bool> keeper_runs_ = false;
  std::atomic<bool> roomy_ = false;

  std::mutex sample_mutex_;
  trace::Sample sample_;
  std::atomic<std::uint64_t> sampled_limit_ =
      0;  // reading it from the ledger is too slow for each allocation

  std::mutex opening_mutex_;  // for opening and granting; comes before the pool's locks
  std::atomic<bool> settled_ = false;
  std::atomic<pool::Pool*> pool_ = nullptr;
  std::atomic<bool> spill_settled_ = false;
  std::atomic<pool::SpillPool*> spill_pool_ = nullptr;
  pool::Budget budget_;
  std::vector<std::atomic<bool>> granted_;  // by ordinal

  std::once_flag neighbours_once_;
  std::unique_ptr<sharing::Neighbours> neighbours_;
};

}  // namespace hbmshim::runtime
