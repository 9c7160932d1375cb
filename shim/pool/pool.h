// A heap and its backing, kept in step, for any number of threads.
#pragma once

#include <atomic>
#include <functional>
#include <limits>
#include <optional>
#include <vector>

#include "shim/heap/shared_heap.h"
#include "shim/pool/host_supply.h"
#include "shim/pool/sizing.h"
#include "shim/quota/device_quota.h"

namespace hbmshim::pool {

struct Totals {
  heap::Usage usage;
  std::uint64_t remapped = 0;
  std::uint64_t given_back = 0;
};

// The heap's spin lock is all that a hit, a free or a query takes. The mapping mutex serialises whatever maps
// or unmaps; only a split waits for the GPU under it.
//
// The pool does not know when the GPU is done with a block. Callers retire it, find out, and release it.
class Pool {
 public:
  static constexpr std::uint64_t kEverything = std::numeric_limits<std::uint64_t>::max();
  using MappingLock = std::unique_lock<Ranked<Rank::kMapping>>;

  struct Options {
    std::uint64_t card_bytes = 0;
    bool keeps_spill_margin = false;
    // Its chunks come from the card while that has room, and then from the host.
    bool is_spill = false;
    HostSupply* host = nullptr;  // a spill pool needs one
    // Called before idle memory is made or given back, and after it is made. The mapping mutex may be held.
    std::function<void()> on_idle_change = [] {};
    // Adds what has become of the pages that are lent. It may take only spin locks.
    std::function<void(heap::Usage&)> count_loans = [](heap::Usage& /*usage*/) {};
  };
  Pool(std::unique_ptr<Backing> backing, quota::DeviceQuota& quota, const Options& options);

  bool is_spill() const { return options_.is_spill; }
  bool contains(CUdeviceptr address) const { return address - base_ < address_bytes_; }
  CUdeviceptr address_of(const heap::Block& block) const { return base_ + block.offset; }
  const heap::Geometry& geometry() const { return backing_->geometry(); }
  const Backing& backing() const { return *backing_; }
  std::vector<Extent> extents(CUdeviceptr address, std::uint64_t bytes) const {
    return backing_->extents(address - base_, bytes);
  }

  // A block from what is mapped, or 0.
  CUdeviceptr allocate(std::uint64_t bytes, void* owner) {
    const auto offset = shared_heap_.allocate(bytes, owner);
    return offset ? base_ + *offset : 0;
  }

  // A block for which chunks are moved or created as needed, or 0. A context of the device must be current.
  CUdeviceptr map_and_allocate(std::uint64_t bytes, void* owner);

  // For pages that those two have given to &heap::loan_owner.
  void take_back_loan(heap::Range pages) { shared_heap_.take_back_loan(pages); }
  // For a block in such pages. The caller has a driver::Gate::Ticket if it sets any.
  void set_pins_of_loan(const heap::Block& block, heap::Pins pins, bool on) {
    backing_->set_pins(block, pins, on);
  }

  // Takes `count` idle or new chunks as one block each, or none, and maps them from `alias` on as well. They
  // may come out of the spill margin. It needs such a context.
  Status take_whole_chunks(std::uint64_t count, void* owner, CUdeviceptr alias,
                           std::vector<heap::Block>& taken);
  // See Backing::remove_aliases.
  CUresult return_whole_chunks(std::span<const heap::Block> chunks, bool must);

  // See heap::Heap. Addresses must be ones that the pool contains.  A block's pins last until its release.
  std::optional<heap::Block> find(CUdeviceptr address) const { return shared_heap_.find(address - base_); }
  std::optional<heap::Block> retire(CUdeviceptr address) { return shared_heap_.retire(address - base_); }
  void release(const heap::Block& block) {
    if (block.pins != 0) [[unlikely]]
      backing_->set_pins(block, block.pins, false);
    shared_heap_.release(block);
  }
  void revive(const heap::Block& block);
  std::optional<heap::Block> set_pin(CUdeviceptr address, heap::Pin pin, bool on);
  void release_all_of(const void* owner);

  // Returns idle chunks, and then free pieces, to the driver until `bytes` are reached or none is left, and
  // says how much that was.
  std::uint64_t give_back(std::uint64_t bytes);
  // Gives back all idle chunks, unless another thread is mapping: host memory can take seconds.
  void give_back_unless_busy();
  // Gives back the free ones among the next few pieces, so that their slots can have whole chunks again.
  // Returns whether there were any.
  bool sweep_pieces();
  // Gives back all but `keep` idle bytes, and from now on maps no more than that ahead.
  std::uint64_t trim(std::uint64_t keep);
  // Lets go of empty slabs first, unless `wanted` bytes are idle without them.
  std::uint64_t trimmed_idle_bytes(std::uint64_t wanted = kEverything);

  // Gives `decide` a snapshot and does what it says, with no mapping in between. A context of the device must
  // be current. Returns whether chunks were mapped.
  bool resize(FunctionRef<Resize(const MemorySnapshot&)> decide);
  // Keeps resize() from mapping for a while, so that memory given back is not taken straight again.
  void hold_off();
  // For reading usage() and the card's free memory as of one moment.
  MappingLock pause_mapping() { return MappingLock(mapping_mutex_); }
  MappingLock try_pause_mapping() { return {mapping_mutex_, std::try_to_lock}; }

  CUresult allow_peer(CUdevice device);

  heap::Usage usage() const;
  std::uint64_t take_peak_busy();
  Totals totals() const;

 private:
  friend class Splitter;
  friend class Swapping;

  // The mapping mutex is held for these.
  std::optional<MemorySnapshot> snapshot() const;
  std::uint64_t creatable_on_card(const std::optional<MemorySnapshot>& now) const;
  Status create_chunks(heap::Slot first, heap::Slot count);
  Status create_idle_chunks(std::uint64_t bytes);
  std::uint64_t give_back_locked(std::uint64_t bytes);
  std::uint64_t give_back_chunks(std::uint64_t bytes);
  std::uint64_t give_back_pieces(std::vector<Extent> pieces, std::uint64_t bytes);
  void update(quota::Charge& charge);

  const CUdeviceptr base_;
  const std::uint64_t address_bytes_;
  const Options options_;
  const std::unique_ptr<Backing> backing_;
  quota::DeviceQuota& quota_;

  mutable heap::SharedHeap shared_heap_;  // locking it guards the next four
  heap::Heap& heap_ = shared_heap_.while_locked();
  std::uint64_t remapped_ = 0;
  std::uint64_t given_back_ = 0;
  mutable std::uint64_t peak_live_ = 0;  // with the blocks in loans, as far as usage() has seen them

  Ranked<Rank::kMapping> mapping_mutex_;  // for the next four, and for changing the backing
  std::uint64_t charged_on_card_ = 0;
  std::uint64_t taken_from_host_ = 0;
  std::uint64_t next_swept_ = 0;
  std::uint64_t most_idle_ = kEverything;
  std::atomic<Clock::time_point> hold_until_{};
};

// Of a pool that may not be open.
inline heap::Usage usage_of(const Pool* pool) { return pool != nullptr ? pool->usage() : heap::Usage{}; }

}  // namespace hbmshim::pool
