// The physical side of a pool: one address reservation, and the extents mapped into it.
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>

#include <span>
#include <string>
#include <vector>

#include "shim/base/descriptor.h"
#include "shim/base/lock_order.h"
#include "shim/base/spin_lock.h"
#include "shim/driver/mapping.h"
#include "shim/pool/extent.h"

namespace hbmshim::pool {

// What the card's handles were created able to do.
struct Abilities {
  bool rdma = false;
  bool decompress = false;
};

// For handles on that NUMA node of the host, or else on any.
CUresult choose_host_properties(int node, CUmemAllocationProp& chosen);

// The reservation lasts as long as the process, so that an address tells for good whose it is. Only replace()
// needs a current context.
class Backing {
 public:
  // Null if the device cannot back a pool; `why_not` then says why.
  static std::unique_ptr<Backing> reserve(CUdevice device, const heap::Geometry& geometry,
                                          std::string& why_not);
  // The same, for extents without abilities that may also lie on a NUMA node of the host.
  static std::unique_ptr<Backing> reserve_with_host(CUdevice device, int node, const heap::Geometry& geometry,
                                                    std::string& why_not);

  // Any thread may call these at any time. None waits for a thread that is mapping, which can take seconds.
  CUdeviceptr base() const { return base_; }
  const heap::Geometry& geometry() const { return geometry_; }
  const Abilities& abilities() const { return abilities_; }
  std::uint64_t bytes(Place place) const { return bytes_[static_cast<int>(place)]; }
  // Those that overlap the range, by offset.
  std::vector<Extent> extents(std::uint64_t offset, std::uint64_t bytes) const;
  // The first `count` pieces from `offset` on, without their pins.
  std::vector<Extent> pieces(std::uint64_t offset, std::size_t count) const;
  void set_pins(const heap::Block& block, heap::Pins pins, bool on);
  void unpin_all_of(const void* owner);
  std::size_t pinned_blocks() const {
    const std::lock_guard lock(pins_lock_);
    return pinned_.size();
  }
  // Of the extents on the card that something else can reach.
  std::uint64_t pinned_bytes() const;
  // Descriptors for up to `count` extents of a block with heap::kIpcExport, from its extent `first` on.
  std::vector<Descriptor> share(const heap::Block& block, std::size_t first, std::size_t count) const;

  // The rest is for one thread at a time.

  struct Watcher {
    // Told of each slot that gains or loses its chunk, and whether that is part of a move.
    std::function<void(heap::Slot slot, bool is_mapped, bool moves)> chunk;
    // Told of each part of a chunk that is no longer mapped.
    std::function<void(const Run&)> pages_gone;
  };
  void watch(Watcher watcher) { watcher_ = std::move(watcher); }

  bool has(heap::Slot slot) const { return extents_.contains(offset_of(slot)); }
  // After a failure of these three, has() tells what is where.
  CUresult create(heap::Slot slot, Place place);
  CUresult move(heap::Slot from, heap::Slot to);
  CUresult destroy(heap::Slot slot);

  // Puts new handles behind `runs` of `old`, with the same contents, and gives the rest of it back. After a
  // failure nothing has changed. Unless `runs` is empty, see map_in_place_of for what it needs.
  CUresult replace(const Extent& old, std::span<const Run> runs, Place place);
  // To Place::kSwapped and back, without the contents. After a failure nothing has changed.
  CUresult vacate(std::uint64_t offset);
  CUresult restore(std::uint64_t offset, Place place);

  // Maps the chunks one after the other from `address` on, all or none.
  CUresult add_aliases(std::span<const heap::Block> chunks, CUdeviceptr address);
  // Unless it `must`, it changes nothing if cuMemUnmap fails.
  CUresult remove_aliases(std::span<const heap::Block> chunks, bool must);

  // Whether that much can be put on the host.
  bool host_can_hold(std::uint64_t bytes);

  // Opens all extents, present and future, to another device.
  CUresult allow_peer(CUdevice device);

 private:
  Backing(CUdevice device, const heap::Geometry& geometry);

  bool reserve_addresses(std::string& why_not);
  void choose_abilities();
  void report(heap::Slot slot, bool is_mapped, bool moves) const {
    if (watcher_.chunk) watcher_.chunk(slot, is_mapped, moves);
  }
  void report_gaps(const Extent& old, std::span<const Extent> pieces) const;
  CUresult create_handle(Extent& extent) const;
  CUresult map(const Extent& extent);
  std::vector<driver::View> views_of(const Extent& extent) const;
  void put(const Extent& changed);
  void count(const Extent& extent, int sign);
  Extent remove(std::uint64_t offset);
  bool is_exported(const heap::Block& block) const;
  std::vector<Extent> extents_locked(std::uint64_t offset, std::uint64_t bytes) const;
  std::uint64_t offset_of(heap::Slot slot) const { return slot * geometry_.chunk_bytes; }

  CUdeviceptr base_ = 0;
  std::size_t granularity_ = 0;
  heap::Geometry geometry_;
  Abilities abilities_;
  Watcher watcher_;
  CUmemAllocationProp properties_{};
  CUmemAllocationProp host_properties_{};
  bool has_host_properties_ = false;
  std::vector<CUmemAccessDesc> access_;
  std::array<std::atomic<std::uint64_t>, 3> bytes_{};  // by Place

  std::atomic<std::size_t> piece_count_ = 0;

  // The one thread that changes extents_ may read it without the lock.
  mutable Ranked<Rank::kExtents> mutex_;
  std::map<std::uint64_t, Extent> extents_;  // by offset, without their pins
  // A lock of its own, as a deferred free unpins its block under a spin lock.
  mutable Ranked<Rank::kPins, SpinLock> pins_lock_;
  std::map<std::uint64_t, heap::Block> pinned_;  // by offset
};

}  // namespace hbmshim::pool
