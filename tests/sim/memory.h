// What lies at each address, and who may reach it.
#pragma once

#include <cuda.h>

#include <array>
#include <memory>
#include <optional>

#include "tests/sim/async_pool.h"
#include "tests/sim/physical.h"
#include "tests/sim/range_allocator.h"
#include "tests/sim/settings.h"
#include "tests/sim/work.h"

namespace cudasim {

// Linux puts none of a program's memory here, with or without a sanitizer.
inline constexpr CUdeviceptr kFirstDeviceAddress = 0x2000'0000'0000;
inline constexpr size_t kDeviceAddressBytes = 0x3000'0000'0000;

inline bool is_device_address(CUdeviceptr address) {
  return address - kFirstDeviceAddress < kDeviceAddressBytes;
}

inline CUdeviceptr to_address(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }
inline void* to_pointer(CUdeviceptr address) { return reinterpret_cast<void*>(address); }

// One mapping: of a handle, of a large block, of a slab of small blocks, or of host memory.
struct Extent {
  // At a fresh device address.
  explicit Extent(std::shared_ptr<Physical> mapped);
  // Inside a reservation.
  Extent(std::shared_ptr<Physical> mapped, CUdeviceptr at);
  // Pinned or managed memory, which the host can reach.
  explicit Extent(size_t bytes);
  ~Extent();
  Extent(const Extent&) = delete;
  Extent& operator=(const Extent&) = delete;

  std::shared_ptr<Physical> memory;  // null for host memory
  size_t size;
  CUdeviceptr address = 0;
  bool owns_address = true;
  std::optional<RangeAllocator> slab;
};

// A block at its requested size, or a mapped handle.
struct Region {
  enum Kind { kNative, kImported, kPooled, kManaged, kPinned, kMapping };

  Kind kind;
  CUdeviceptr address;
  size_t size;
  std::shared_ptr<Extent> extent;
  CUdevice device;
  Context* context;  // null for kPooled and kMapping, which outlive contexts
  uint64_t buffer_id = 0;
  std::array<uint8_t, kMaxCards> access{};  // of a kMapping, by device
  int opened = 0;                           // of a kImported
  bool freeing = false;
  bool sync_memops = false;
  bool graph_owned = false;
  bool launched = false;            // a graph's block counts as used from a launch until its free
  std::shared_ptr<AsyncPool> pool;  // of a kPooled; a destroyed pool lives on in its blocks
  Markers copies;  // by other contexts: a free waits for these, but not for their kernels or memsets
};

struct Handle {
  std::shared_ptr<Physical> memory;
  int references = 0;
};

inline constexpr size_t kSmallAlignment = 512;

Region& add_region(Region region);
// A kPooled region, which is not yet on the pool's accounts.
Region& add_pooled_region(const std::shared_ptr<AsyncPool>& pool, size_t bytes);
// What a free does at once. The region itself stays.
void return_to_pool(Region& region);
// Does nothing if the region at the address is by now another one.
void remove_region(CUdeviceptr address, uint64_t buffer_id);
// These four return null where there is none.
Region* region_at(CUdeviceptr address);
// Queries lose sight of a stream-ordered block at the call that frees it, though work still reaches it.
Region* queried_region(CUdeviceptr address);
Region* region_starting_at(CUdeviceptr address);
const std::pair<const CUdeviceptr, size_t>* reservation_at(CUdeviceptr address);

// What kernels of the context may do with the region.
CUmemAccess_flags kernel_access(const Context& context, const Region& region);

enum class Agent { kKernel, kCopy, kPeerCopy };

// Memory as a kernel or a copy engine sees it. Whatever it cannot reach is refused with ILLEGAL_ADDRESS.
class MemoryView {
 public:
  MemoryView(const Context& context, Agent agent) : context_(context), agent_(agent) {}

  // For the check at submission, which refuses with INVALID_VALUE. A range may span mappings, but not blocks.
  void validate(CUdeviceptr address, size_t bytes, CUmemAccess_flags needed) const;

  void read(CUdeviceptr from, void* to, size_t bytes) const;
  void write(CUdeviceptr to, const void* from, size_t bytes) const;
  void copy(CUdeviceptr to, CUdeviceptr from, size_t bytes) const;
  // Repeats the pattern, whose elements must be aligned to their own size.
  void fill(CUdeviceptr to, size_t bytes, uint32_t pattern) const;

 private:
  [[nodiscard]] bool reaches(const Region* region, CUmemAccess_flags needed) const;
  [[nodiscard]] bool crosses_link(const Region& region) const;
  template <typename Visit>
  void for_each_piece(CUdeviceptr address, size_t bytes, CUmemAccess_flags needed, Visit visit) const;

  const Context& context_;
  Agent agent_;
};

}  // namespace cudasim
