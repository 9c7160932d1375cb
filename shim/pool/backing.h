// The physical side of a pool: one address reservation, and the chunks mapped into it.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "shim/base/descriptor.h"
#include "shim/driver/cuda.h"
#include "shim/heap/geometry.h"

namespace hbmshim::pool {

// What the chunks were created able to do.
struct Abilities {
  bool rdma = false;
  bool decompress = false;
};

// The reservation lasts as long as the process, so that an address tells for good whose it is. No call needs
// a current context. Not thread-safe, apart from the getters of what never changes.
class Backing {
 public:
  // Nothing if the device cannot back a pool; `why_not` then says why.
  static std::optional<Backing> reserve(CUdevice device, const heap::Geometry& geometry,
                                        std::string& why_not);
  // The same, for chunks without abilities that may also lie on a NUMA node of the host.
  static std::optional<Backing> reserve_with_host(CUdevice device, int node, const heap::Geometry& geometry,
                                                  std::string& why_not);

  CUdeviceptr base() const { return base_; }
  const heap::Geometry& geometry() const { return geometry_; }
  const Abilities& abilities() const { return abilities_; }

  // On the card.
  std::uint64_t bytes() const { return (count_ - host_count_) * geometry_.chunk_bytes; }
  std::uint64_t host_bytes() const { return host_count_ * geometry_.chunk_bytes; }
  bool has(heap::Slot slot) const { return handles_[slot].has_value(); }
  bool is_on_host(heap::Slot slot) const { return handles_[slot]->on_host; }
  CUmemGenericAllocationHandle handle(heap::Slot slot) const { return handles_[slot]->value; }
  const std::vector<CUmemAccessDesc>& access() const { return access_; }

  // Told of each slot that gains or loses its chunk, and whether that is part of a move.
  using Watcher = std::function<void(heap::Slot slot, bool is_mapped, bool moves)>;
  void watch(Watcher watcher) { watcher_ = std::move(watcher); }

  // After a failure of these four, has() tells what is where.
  CUresult create(heap::Slot slot);
  CUresult create_on_host(heap::Slot slot);
  CUresult move(heap::Slot from, heap::Slot to);
  CUresult destroy(heap::Slot slot);

  // Opens all chunks, present and future, to another device.
  CUresult grant(CUdevice device);

  // Invalid if the driver refuses.
  Descriptor share(heap::Slot slot) const;

 private:
  struct Handle {
    CUmemGenericAllocationHandle value = 0;
    bool on_host = false;
  };

  Backing(CUdevice device, const heap::Geometry& geometry);

  bool reserve_addresses(std::string& why_not);
  CUresult choose_host_properties(int node);
  CUresult create_with(const CUmemAllocationProp& properties, heap::Slot slot);
  void choose_abilities();
  void report(heap::Slot slot, bool is_mapped, bool moves) const {
    if (watcher_) watcher_(slot, is_mapped, moves);
  }
  CUresult place(Handle handle, heap::Slot slot);
  Handle vacate(heap::Slot slot);
  CUdeviceptr address_of(heap::Slot slot) const { return base_ + slot * geometry_.chunk_bytes; }

  CUdeviceptr base_ = 0;
  std::uint64_t count_ = 0;
  std::uint64_t host_count_ = 0;
  std::size_t granularity_ = 0;
  heap::Geometry geometry_;
  Abilities abilities_;
  Watcher watcher_;
  CUmemAllocationProp properties_{};
  CUmemAllocationProp host_properties_{};
  std::vector<CUmemAccessDesc> access_;
  std::vector<std::optional<Handle>> handles_;  // by slot
};

}  // namespace hbmshim::pool
