// One device's pool: the heap and its chunks, kept in step, for any number of threads.
#pragma once

#include <atomic>
#include <limits>
#include <mutex>
#include <optional>
#include <vector>

#include "shim/base/background.h"
#include "shim/base/function_ref.h"
#include "shim/heap/shared_heap.h"
#include "shim/pool/backing.h"
#include "shim/pool/sizing.h"
#include "shim/quota/charge.h"

namespace hbmshim::pool {

struct Totals {
  heap::Usage usage;
  std::uint64_t remapped = 0;
  std::uint64_t given_back = 0;
};

// Whole chunks that are blocks of the pool, for mapping at a second address.
struct Loan {
  struct Chunk {
    heap::Block block;
    CUmemGenericAllocationHandle handle;
  };
  std::vector<Chunk> chunks;
  std::vector<CUmemAccessDesc> access;  // the devices that the pool is open to
};

// Two locks. The heap's is all that a hit, a free or a query takes, and is never held across a driver
// call. `mapping_mutex_` comes first, and serialises whatever maps or unmaps; no wait for the GPU happens
// under it.
//
// The pool does not know when the GPU is done with a block. Callers retire it, find out, and release it.
class Pool {
 public:
  static constexpr std::uint64_t kEverything = std::numeric_limits<std::uint64_t>::max();

  // Any but kAlone leaves the spill_reserve of the card unmapped.
  enum class Role : std::uint8_t { kAlone, kBeforeSpill, kSpill };

  // Chunks are charged to `account`, if there is one.
  Pool(Backing chunks, quota::Account* account, Role role, std::uint64_t card_bytes);
  virtual ~Pool() = default;

  bool is_spill() const { return role_ == Role::kSpill; }

  bool contains(CUdeviceptr address) const { return address - base_ < address_bytes_; }
  CUdeviceptr address_of(const heap::Block& block) const { return base_ + block.offset; }
  const heap::Geometry& geometry() const { return chunks_.geometry(); }
  const Abilities& abilities() const { return chunks_.abilities(); }

  // A block from what is mapped, or 0.
  CUdeviceptr allocate(std::uint64_t bytes, void* owner) {
    const auto offset = shared_heap_.allocate(bytes, owner);
    return offset ? base_ + *offset : 0;
  }

  // A block for which chunks are moved or created as needed, or 0. A context of the device must be current.
  CUdeviceptr map_and_allocate(std::uint64_t bytes, void* owner);

  // What the card and the limit would have for this pool's blocks if `idle` more bytes were free. These two
  // also need such a context.
  std::uint64_t room(std::uint64_t idle = 0) const;
  // Takes `count` idle or new chunks, or none. They may come out of the reserve.
  CUresult lend(std::uint64_t count, void* owner, Loan& loan);

  // See heap::Heap. Addresses must be ones that the pool contains.
  std::optional<heap::Block> find(CUdeviceptr address) const { return shared_heap_.find(address - base_); }
  std::optional<heap::Block> retire(CUdeviceptr address) { return shared_heap_.retire(address - base_); }
  void release(const heap::Block& block) { shared_heap_.release(block); }
  void revive(const heap::Block& block);
  std::optional<heap::Block> mark_exported(CUdeviceptr address);
  void set_sync_memops(CUdeviceptr address, bool on);
  void release_all_of(const void* owner);

  // Returns idle chunks to the driver until `bytes` are reached or none is left, and says how much that was.
  std::uint64_t give_back(std::uint64_t bytes);

  // Gives back all but `keep` idle bytes, and from now on maps no more than that ahead.
  std::uint64_t trim(std::uint64_t keep);

  // Tells `decide` how things stand and does what it says, with no mapping in between. A context of the
  // device must be current. Returns whether chunks were mapped.
  bool resize(FunctionRef<Resize(const MemorySnapshot&)> decide);

  // Keeps resize() from mapping for a while, so that memory given back is not taken straight again.
  void hold_off();

  // Passes the mapped bytes that no live block has to `use`, with no mapping until that returns.
  CUresult with_unused_bytes(FunctionRef<CUresult(std::uint64_t)> use);
  // The same for the bytes that could be given back.
  CUresult with_idle_bytes(FunctionRef<CUresult(std::uint64_t)> use);

  CUresult grant(CUdevice device);

  // Descriptors for up to `count` chunks of an exported block, from its chunk `first` on. Empty if `block` is
  // not live and exported, or if the driver refuses.
  std::vector<Descriptor> share(const heap::Block& block, std::uint64_t first, std::size_t count);

  heap::Usage usage() const;
  std::uint64_t take_peak_busy();
  Totals totals() const;

 protected:
  // The mapping mutex is held for these four.
  virtual std::uint64_t creatable_chunks() const;
  virtual CUresult create_chunks(heap::Slot first, heap::Slot count);
  // Brings the books up to date with the chunks.
  virtual void book(quota::Charge& charge);
  std::uint64_t give_back_locked(std::uint64_t bytes);

  quota::Account* account() const { return account_; }
  std::mutex& mapping_mutex() { return mapping_mutex_; }
  Backing& chunks() { return chunks_; }

 private:
  std::optional<MemorySnapshot> standing() const;
  std::uint64_t room_in(const MemorySnapshot& standing, std::uint64_t idle) const;
  bool map_ahead_locked(std::uint64_t bytes);
  CUresult create_idle_chunks(std::uint64_t bytes);
  // Lets go of empty slabs first, unless `wanted` bytes are idle without them.
  std::uint64_t trimmed_idle_bytes(std::uint64_t wanted = kEverything);

  const CUdeviceptr base_;
  const std::uint64_t address_bytes_;
  const Role role_;
  const std::uint64_t card_bytes_;
  quota::Account* const account_;

  mutable heap::SharedHeap shared_heap_;  // locking it guards the next three
  heap::Heap& heap_ = shared_heap_.while_locked();
  std::uint64_t remapped_ = 0;
  std::uint64_t given_back_ = 0;

  std::mutex mapping_mutex_;
  Backing chunks_;
  std::uint64_t most_idle_ = kEverything;
  std::atomic<Clock::time_point> hold_until_{};
};

}  // namespace hbmshim::pool
