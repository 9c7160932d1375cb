// The host memory that may stand in for a card's.
#pragma once

#include <atomic>
#include <string>

#include "shim/pool/backing.h"
#include "shim/quota/device_quota.h"

namespace hbmshim::pool {

// HBMSHIM_SPILL, over all the devices of a process.
class SpillBudget {
 public:
  explicit SpillBudget(std::uint64_t bytes) : bytes_(bytes) {}

  std::uint64_t bytes() const { return bytes_; }
  // It can be above the setting: a move does not fail for that.
  std::uint64_t used() const { return used_; }
  std::uint64_t left() const { return saturating_sub(bytes_, used_); }

 private:
  friend class HostSupply;

  const std::uint64_t bytes_;
  std::atomic<std::uint64_t> used_ = 0;
};

// What the budget, the machine, the device's NUMA node and the process's cgroups allow. Thread-safe.
class HostSupply {
 public:
  HostSupply(CUdevice device, SpillBudget& budget, quota::DeviceQuota& quota)
      : device_(device), budget_(budget), quota_(quota) {}

  int node() const;
  // For cuMemCreate.
  CUresult properties(CUmemAllocationProp& chosen);
  // Of a pool that can hold a whole card and the whole budget, in small chunks.
  heap::Geometry geometry(std::uint64_t card_bytes, std::uint64_t limit) const;

  std::uint64_t room() const;
  // Why `bytes` more cannot be had; empty if they can.
  std::string shortage(std::uint64_t bytes) const;

  // Keeps that much of the budget from other threads while `create` runs, which ends in note().
  CUresult reserve(std::uint64_t bytes, FunctionRef<CUresult()> create);
  // Creates chunks on the host, until one fails. The caller has reserved them.
  CUresult fill(Backing& backing, heap::Slot first, heap::Slot count) const;
  // Something of this device that had `before` bytes on the host now has `after`.
  void note(std::uint64_t before, std::uint64_t after);
  std::uint64_t held() const { return held_; }

 private:
  const CUdevice device_;
  SpillBudget& budget_;
  quota::DeviceQuota& quota_;
  Ranked<Rank::kTable> mutex_;  // for changing the rest
  std::optional<CUmemAllocationProp> properties_;
  std::atomic<std::uint64_t> held_ = 0;
};

}  // namespace hbmshim::pool
