// A buffer with addresses of its own, into which chunks of a pool are mapped as it grows.
#pragma once

#include <vector>

#include "shim/memory/region.h"

namespace hbmshim::memory {

// A chunk stays mapped in the pool as well, where it is a block like any other. So growing costs no unmap,
// and shrinking leaves the pool as it was. Thread-safe.
class Growable : public Region {
 public:
  // The chunks that came or went, by their addresses in the pool.
  using Changed = std::vector<CUdeviceptr>;

  static constexpr Kind kKind = kGrowable;

  // The chunks will be blocks of `owner`.
  Growable(pool::Pool& pool, work::Context& owner, std::uint64_t max_bytes);
  ~Growable() override;

  // Once, before all else.
  CUresult reserve_addresses();

  std::uint64_t max_bytes() const { return max_bytes_; }
  std::uint64_t size() const { return size_; }
  std::uint64_t held_bytes() const { return held_bytes_; }
  bool is_closed() const { return closed_; }

  // All or nothing, and never shrinks. `prepare` gets the new bytes once they are mapped, and may refuse
  // them. A context of the pool's device must be current.
  Status grow(std::uint64_t bytes, FunctionRef<CUresult(CUdeviceptr, std::uint64_t)> prepare, Changed& added);
  // The same, and never grows. The GPU must be done with the bytes that go.
  CUresult shrink(std::uint64_t bytes, Changed& removed);
  // Shrinks to nothing, for good.
  void close();
  bool outlives_owner() override;
  // Keeps the chunks that it has now on the card, for as long as it has them.
  void pin();

 private:
  CUresult drop_chunks_from(std::uint64_t kept, bool must, Changed& removed);
  std::uint64_t chunk_bytes() const { return pool_.geometry().chunk_bytes; }

  pool::Pool& pool_;
  const std::uint64_t max_bytes_;

  Ranked<Rank::kRegion> mutex_;  // for changing the rest
  std::vector<heap::Block> blocks_;
  std::atomic<std::uint64_t> size_ = 0;
  std::atomic<std::uint64_t> held_bytes_ = 0;
  std::atomic<bool> closed_ = false;
};

}  // namespace hbmshim::memory
