// The host memory that a spill pool may take.
#pragma once

#include <atomic>
#include <string>

#include "shim/pool/backing.h"

namespace hbmshim::pool {

// HBMSHIM_SPILL, over all the devices of a process.
class SpillBudget {
 public:
  explicit SpillBudget(std::uint64_t bytes) : bytes_(bytes) {}

  std::uint64_t bytes() const { return bytes_; }
  std::uint64_t used() const { return used_; }
  std::uint64_t left() const { return bytes_ - used_; }
  bool take(std::uint64_t bytes);
  void put_back(std::uint64_t bytes) { used_ -= bytes; }

 private:
  const std::uint64_t bytes_;
  std::atomic<std::uint64_t> used_ = 0;
};

// What the budget, the machine, the device's NUMA node and the process's cgroups allow.
class HostSupply {
 public:
  HostSupply(CUdevice device, SpillBudget& budget);

  int node() const { return node_; }
  // Of a pool that can hold a whole card and the whole budget, in small chunks.
  heap::Geometry geometry(std::uint64_t card_bytes, std::uint64_t limit) const;

  std::uint64_t room() const;
  // Why `bytes` more cannot be had; empty if they can.
  std::string shortage(std::uint64_t bytes) const;

  // Creates chunks on the host, until one fails. They count against the budget until put_back.
  CUresult fill(Backing& backing, heap::Slot first, heap::Slot count);
  void put_back(std::uint64_t bytes) { budget_.put_back(bytes); }

 private:
  const int node_;
  SpillBudget& budget_;
};

}  // namespace hbmshim::pool
