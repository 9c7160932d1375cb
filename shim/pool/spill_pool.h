// A second pool on a device, for the blocks that the card or the limit cannot hold.
#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "shim/pool/pool.h"

namespace hbmshim::pool {

// The host memory that a process may spill into, over all its devices.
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

// Its chunks come from the card while that has room, and then from the host. It is kept apart from the
// device's pool so that no hit can land in host memory, and so that its chunks can be small. Nothing is
// mapped ahead. The chunks on the card are booked as fixed allocations.
class SpillPool final : public Pool {
 public:
  // Null if the device cannot have one; `why_not` then says why.
  static std::unique_ptr<SpillPool> open(CUdevice device, std::uint64_t card_bytes, SpillBudget& budget,
                                         quota::Account* account, std::string& why_not);

  // Why `host_bytes` more cannot be had; empty if they can.
  std::string shortage(std::uint64_t host_bytes) const;

  std::uint64_t host_bytes() const { return host_bytes_; }
  // The part of a live block that lies on the host.
  std::uint64_t host_bytes_in(CUdeviceptr address, std::uint64_t size);

  // Gives back the idle chunks, unless another thread is mapping: that can take seconds.
  void tidy();

 private:
  SpillPool(Backing chunks, std::uint64_t card_bytes, int node, SpillBudget& budget, quota::Account* account);

  std::uint64_t creatable_chunks() const override;
  CUresult create_chunks(heap::Slot first, heap::Slot count) override;
  void book(quota::Charge& charge) override;
  heap::Slot create_on_card(heap::Slot first, heap::Slot count);

  const int node_;
  SpillBudget& budget_;
  // As booked. Written under the mapping mutex.
  std::uint64_t card_bytes_booked_ = 0;
  std::atomic<std::uint64_t> host_bytes_ = 0;
};

}  // namespace hbmshim::pool
