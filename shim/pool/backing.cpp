#include "shim/pool/backing.h"

#include <fcntl.h>

#include <algorithm>

#include "shim/base/host_memory.h"
#include "shim/base/log.h"
#include "shim/base/scope_exit.h"
#include "shim/pool/replacement.h"

namespace hbmshim::pool {
namespace {

// For a table of ranges that do not overlap each other, by offset.
template <typename Table, typename Visit>
void for_each_overlapping(const Table& table, std::uint64_t offset, std::uint64_t bytes, const Visit& visit) {
  auto next = table.upper_bound(offset);
  if (next != table.begin() && std::prev(next)->first + std::prev(next)->second.bytes > offset) --next;
  for (; next != table.end() && next->first < offset + bytes; ++next) visit(next->second);
}

// Whether such handles can be made, given the memory.
CUresult try_out(const CUmemAllocationProp& properties, std::size_t bytes) {
  CUmemGenericAllocationHandle trial = 0;
  const CUresult result = driver::cuMemCreate(&trial, bytes, &properties, 0);
  if (result == CUDA_SUCCESS) driver::clean_up(driver::cuMemRelease, trial);
  return result == CUDA_ERROR_OUT_OF_MEMORY ? CUDA_SUCCESS : result;
}

Extent with_new_serial(Extent extent) {
  static constinit std::atomic<std::uint64_t> last = 0;
  extent.serial = ++last;
  return extent;
}

}  // namespace

Backing::Backing(CUdevice device, const heap::Geometry& geometry)
    : geometry_(geometry),
      properties_{.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                  .requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
                  .location = {CU_MEM_LOCATION_TYPE_DEVICE, device}},
      access_{driver::read_write_from(device)} {}

std::unique_ptr<Backing> Backing::reserve(CUdevice device, const heap::Geometry& geometry,
                                          std::string& why_not) {
  std::unique_ptr<Backing> backing(new Backing(device, geometry));
  if (!backing->reserve_addresses(why_not)) return nullptr;
  backing->choose_abilities();
  return backing;
}

std::unique_ptr<Backing> Backing::reserve_with_host(CUdevice device, int node, const heap::Geometry& geometry,
                                                    std::string& why_not) {
  std::unique_ptr<Backing> backing(new Backing(device, geometry));
  if (const CUresult result = choose_host_properties(node, backing->host_properties_);
      result != CUDA_SUCCESS) {
    why_not = std::string("its driver has no host-located virtual memory (") + driver::error_name(result) +
              "). That needs CUDA 12.2 or newer and, in Docker, --cap-add SYS_NICE";
    return nullptr;
  }
  if (backing->host_properties_.location.type == CU_MEM_LOCATION_TYPE_HOST) {
    log::warn(
        "device %d: NUMA node %d was refused, so spilled blocks may lie on any node, and other processes "
        "cannot open them",
        device, node);
  }
  return backing->reserve_addresses(why_not) ? std::move(backing) : nullptr;
}

bool Backing::reserve_addresses(std::string& why_not) {
  const CUdevice device = properties_.location.id;
  if (driver::attribute(device, CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED) == 0) {
    why_not = "it has no virtual memory management";
  } else if (driver::attribute(device, CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED) ==
             0) {
    why_not = "it cannot share virtual memory with other processes";
  } else if (driver::cuMemGetAllocationGranularity(&granularity_, &properties_,
                                                   CU_MEM_ALLOC_GRANULARITY_MINIMUM) != CUDA_SUCCESS ||
             granularity_ == 0 || geometry_.chunk_bytes % granularity_ != 0) {
    why_not = "its mapping granularity is unknown or too coarse";
  } else if (const CUresult result =
                 driver::cuMemAddressReserve(&base_, geometry_.address_bytes(), heap::kPage, 0, 0);
             result != CUDA_SUCCESS) {
    why_not = std::string("reserving addresses failed with ") + driver::error_name(result);
  } else {
    return true;
  }
  return false;
}

// Tried, since drivers had the feature long before the device attribute for it. In a container that denies
// the NUMA system calls, a node cannot be named; from CUDA 13.0 on it need not be, at the price of IPC.
CUresult choose_host_properties(int node, CUmemAllocationProp& chosen) {
  chosen = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
            .requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
            .location = {CU_MEM_LOCATION_TYPE_HOST_NUMA, node}};
  CUresult result = try_out(chosen, heap::kPage);
  if (result != CUDA_SUCCESS) result = try_out(chosen, heap::kPage);  // the choice is for good
  if (result == CUDA_SUCCESS) return result;
  chosen = {.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = {CU_MEM_LOCATION_TYPE_HOST, 0}};
  return try_out(chosen, heap::kPage) == CUDA_SUCCESS ? CUDA_SUCCESS : result;
}

bool Backing::host_can_hold(std::uint64_t bytes) {
  const int node = driver::host_node(properties_.location.id);
  has_host_properties_ =
      has_host_properties_ || choose_host_properties(node, host_properties_) == CUDA_SUCCESS;
  return has_host_properties_ && host_room(node, this->bytes(Place::kHost)).bytes >= bytes;
}

// cuMemAlloc memory has both abilities wherever the card does. A chunk gets them only by asking, and no
// device attribute says reliably whether asking works, so it is tried.
void Backing::choose_abilities() {
  const bool rdma = driver::attribute(properties_.location.id,
                                      CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED) != 0;
  for (const Abilities wanted : {Abilities{rdma, true}, Abilities{rdma, false}, Abilities{false, false}}) {
    abilities_ = wanted;
    properties_.allocFlags.gpuDirectRDMACapable = wanted.rdma ? 1 : 0;
    properties_.allocFlags.usage = wanted.decompress ? CU_MEM_CREATE_USAGE_HW_DECOMPRESS : 0;
    if (try_out(properties_, granularity_) == CUDA_SUCCESS) return;
  }
}

CUresult Backing::create(heap::Slot slot, Place place) {
  Extent extent{offset_of(slot), geometry_.chunk_bytes, place};
  HBMSHIM_TRY(create_handle(extent));
  HBMSHIM_TRY(map(extent));
  report(slot, true, false);
  return CUDA_SUCCESS;
}

CUresult Backing::move(heap::Slot from, heap::Slot to) {
  if (extents_.at(offset_of(from)).place != Place::kSwapped)
    HBMSHIM_TRY(driver::cuMemUnmap(base_ + offset_of(from), geometry_.chunk_bytes));
  Extent extent = remove(offset_of(from));
  extent.offset = offset_of(to);
  const CUresult result = map(extent);
  report(from, false, result == CUDA_SUCCESS);
  if (result == CUDA_SUCCESS) report(to, true, true);
  return result;
}

CUresult Backing::destroy(heap::Slot slot) {
  const bool is_mapped = extents_.at(offset_of(slot)).place != Place::kSwapped;
  if (is_mapped && !driver::logged(driver::cuMemUnmap, base_ + offset_of(slot), geometry_.chunk_bytes))
    return CUDA_ERROR_UNMAP_FAILED;
  const Extent gone = remove(offset_of(slot));
  if (is_mapped) driver::clean_up(driver::cuMemRelease, gone.handle);
  report(slot, false, false);
  return CUDA_SUCCESS;
}

CUresult Backing::replace(const Extent& old, std::span<const Run> runs, Place place) {
  // Made first, so that nothing can throw once the pieces are mapped.
  std::vector<Extent> pieces;
  std::map<std::uint64_t, Extent> entries;
  for (const Run& run : runs) entries[run.offset] = pieces.emplace_back(Extent{run.offset, run.bytes, place});

  std::size_t created = 0;
  const auto release_pieces = [&] {
    for (const Extent& piece : std::span(pieces).first(std::exchange(created, 0)))
      free_during_move(driver::cuMemRelease, piece.handle);
  };
  ScopeExit undo([&] { release_pieces(); });
  const bool is_mapped = old.place != Place::kSwapped;
  if (is_mapped) {
    for (; created < pieces.size(); ++created) HBMSHIM_TRY(create_handle(pieces[created]));
    HBMSHIM_TRY(pieces.empty() ? driver::cuMemUnmap(base_ + old.offset, old.bytes)
                               : map_in_place_of(old, pieces, base_, access_, release_pieces));
  }
  undo.cancel();
  {
    const std::lock_guard lock(mutex_);
    count(extents_.extract(old.offset).mapped(), -1);
    for (const Extent& piece : pieces) count(entries.at(piece.offset) = with_new_serial(piece), 1);
    extents_.merge(entries);
  }
  if (is_mapped) free_during_move(driver::cuMemRelease, old.handle);
  report_gaps(old, pieces);
  return CUDA_SUCCESS;
}

std::vector<driver::View> Backing::views_of(const Extent& extent) const {
  std::vector<driver::View> views = {{base_ + extent.offset, extent.bytes, 0, access_}};
  if (extent.alias != 0) views.push_back({extent.alias, extent.bytes, 0, access_});
  return views;
}

void Backing::put(const Extent& changed) {
  const std::lock_guard lock(mutex_);
  count(std::exchange(extents_.at(changed.offset), changed), -1);
  count(changed, 1);
}

CUresult Backing::vacate(std::uint64_t offset) {
  Extent extent = extents_.at(offset);
  HBMSHIM_TRY(driver::unmap_all(extent.handle, views_of(extent)));
  free_during_move(driver::cuMemRelease, std::exchange(extent.handle, 0));
  extent.place = Place::kSwapped;
  put(extent);
  return CUDA_SUCCESS;
}

CUresult Backing::restore(std::uint64_t offset, Place place) {
  Extent extent = with_new_serial(extents_.at(offset));
  const std::vector<driver::View> views = views_of(extent);
  extent.place = place;
  if (place == Place::kHost && !host_can_hold(extent.bytes)) return CUDA_ERROR_OUT_OF_MEMORY;
  HBMSHIM_TRY(create_handle(extent));
  const CUresult result = driver::map_all(extent.handle, views);
  if (result == CUDA_SUCCESS) {
    put(extent);
  } else {
    free_during_move(driver::cuMemRelease, extent.handle);
  }
  return result;
}

CUresult Backing::add_aliases(std::span<const heap::Block> chunks, CUdeviceptr address) {
  std::size_t added = 0;
  ScopeExit undo([&] { remove_aliases(chunks.first(added), true); });
  CUdeviceptr opened_to = address;
  // One cuMemSetAccess for each run of chunks that are mapped.
  const auto open_run = [&] {
    const CUdeviceptr start = std::exchange(opened_to, address + geometry_.chunk_bytes);
    return start < address ? driver::cuMemSetAccess(start, address - start, access_.data(), access_.size())
                           : CUDA_SUCCESS;
  };
  for (; added < chunks.size(); ++added, address += geometry_.chunk_bytes) {
    Extent extent = extents_.at(chunks[added].offset);
    HBMSHIM_TRY(extent.place == Place::kSwapped
                    ? open_run()
                    : driver::cuMemMap(address, extent.bytes, 0, extent.handle, 0));
    extent.alias = address;
    put(extent);
  }
  HBMSHIM_TRY(open_run());
  undo.cancel();
  return CUDA_SUCCESS;
}

CUresult Backing::remove_aliases(std::span<const heap::Block> chunks, bool must) {
  const auto is_swapped = [&](const heap::Block& chunk) {
    return extents_.at(chunk.offset).place == Place::kSwapped;
  };
  for (auto first = std::ranges::find_if_not(chunks, is_swapped); first != chunks.end(); must = true) {
    const auto end = std::find_if(first, chunks.end(), is_swapped);
    const CUdeviceptr address = extents_.at(first->offset).alias;
    const std::uint64_t bytes = (end - first) * geometry_.chunk_bytes;
    if (must) {
      driver::clean_up(driver::cuMemUnmap, address, bytes);
    } else {
      HBMSHIM_TRY(driver::cuMemUnmap(address, bytes));
    }
    first = std::find_if_not(end, chunks.end(), is_swapped);
  }
  const std::lock_guard lock(mutex_);
  for (const heap::Block& chunk : chunks) extents_.at(chunk.offset).alias = 0;
  return CUDA_SUCCESS;
}

void Backing::report_gaps(const Extent& old, std::span<const Extent> pieces) const {
  if (!watcher_.pages_gone) return;
  std::uint64_t start = old.offset;
  for (const Extent& piece : pieces) {
    if (piece.offset > start) watcher_.pages_gone({start, piece.offset - start});
    start = piece.end();
  }
  if (start < old.end()) watcher_.pages_gone({start, old.end() - start});
  const auto slot = static_cast<heap::Slot>(old.offset / geometry_.chunk_bytes);
  if (extents_locked(offset_of(slot), geometry_.chunk_bytes).empty()) report(slot, false, false);
}

CUresult Backing::create_handle(Extent& extent) const {
  return driver::cuMemCreate(&extent.handle, extent.bytes,
                             extent.place == Place::kCard ? &properties_ : &host_properties_, 0);
}

void Backing::count(const Extent& extent, int sign) {
  bytes_[static_cast<int>(extent.place)] += sign * extent.bytes;
  if (extent.bytes < geometry_.chunk_bytes) piece_count_ += sign;
}

// Takes over the handle: it is released if it cannot be mapped.
CUresult Backing::map(const Extent& extent) {
  const CUresult result = extent.place != Place::kSwapped
                              ? driver::map(base_ + extent.offset, extent.bytes, extent.handle, access_)
                              : CUDA_SUCCESS;
  if (result != CUDA_SUCCESS) {
    driver::clean_up(driver::cuMemRelease, extent.handle);
    return result;
  }
  const std::lock_guard lock(mutex_);
  extents_.emplace(extent.offset, with_new_serial(extent));
  count(extent, 1);
  return CUDA_SUCCESS;
}

Extent Backing::remove(std::uint64_t offset) {
  const std::lock_guard lock(mutex_);
  const Extent extent = extents_.extract(offset).mapped();
  count(extent, -1);
  return extent;
}

CUresult Backing::allow_peer(CUdevice device) {
  if (std::ranges::any_of(access_, [&](const CUmemAccessDesc& known) { return known.location.id == device; }))
    return CUDA_SUCCESS;
  const CUmemAccessDesc access = driver::read_write_from(device);
  for (auto next = extents_.begin(); next != extents_.end();) {
    const std::uint64_t start = next->first;
    std::uint64_t end = start;
    for (; next != extents_.end() && next->first == end && next->second.place != Place::kSwapped; ++next) {
      const Extent& extent = next->second;
      if (extent.alias != 0) HBMSHIM_TRY(driver::cuMemSetAccess(extent.alias, extent.bytes, &access, 1));
      end = extent.end();
    }
    if (end == start) ++next;
    if (end > start) HBMSHIM_TRY(driver::cuMemSetAccess(base_ + start, end - start, &access, 1));
  }
  access_.push_back(access);
  return CUDA_SUCCESS;
}

std::vector<Extent> Backing::extents(std::uint64_t offset, std::uint64_t bytes) const {
  const std::lock_guard lock(mutex_);
  std::vector<Extent> found = extents_locked(offset, bytes);
  for (Extent& extent : found) {
    const std::lock_guard pins(pins_lock_);
    for_each_overlapping(pinned_, extent.offset, extent.bytes,
                         [&](const heap::Block& block) { extent.pins |= block.pins; });
  }
  return found;
}

std::vector<Extent> Backing::pieces(std::uint64_t offset, std::size_t count) const {
  std::vector<Extent> found;
  if (piece_count_ == 0) return found;
  const std::lock_guard lock(mutex_);
  for (auto next = extents_.lower_bound(offset); next != extents_.end() && found.size() < count; ++next) {
    if (next->second.bytes < geometry_.chunk_bytes) found.push_back(next->second);
  }
  return found;
}

std::vector<Extent> Backing::extents_locked(std::uint64_t offset, std::uint64_t bytes) const {
  std::vector<Extent> found;
  for_each_overlapping(extents_, offset, bytes, [&](const Extent& extent) { found.push_back(extent); });
  return found;
}

std::uint64_t Backing::pinned_bytes() const {
  const std::lock_guard lock(mutex_);
  const std::lock_guard pins(pins_lock_);
  std::uint64_t bytes = 0;
  std::uint64_t counted_to = 0;
  for (const auto& [offset, block] : pinned_) {
    if (block.pins == heap::kSecondMapping) continue;
    for_each_overlapping(extents_, offset, block.bytes, [&](const Extent& extent) {
      if (extent.offset >= counted_to && extent.place == Place::kCard) bytes += extent.bytes;
      counted_to = std::max(counted_to, extent.end());
    });
  }
  return bytes;
}

void Backing::set_pins(const heap::Block& block, heap::Pins pins, bool on) {
  const std::lock_guard lock(pins_lock_);
  heap::Block& entry = pinned_[block.offset];
  const heap::Pins before = entry.id == block.id ? entry.pins : 0;
  if (entry.id == block.id || on) {
    entry = block;
    entry.pins = on ? before | pins : before & ~pins;
  }
  if (entry.pins == 0) pinned_.erase(block.offset);
}

void Backing::unpin_all_of(const void* owner) {
  const std::lock_guard lock(pins_lock_);
  std::erase_if(pinned_, [&](const auto& entry) { return entry.second.owner == owner; });
}

bool Backing::is_exported(const heap::Block& block) const {
  const std::lock_guard lock(pins_lock_);
  const auto live = pinned_.find(block.offset);
  return live != pinned_.end() && live->second.id == block.id && (live->second.pins & heap::kIpcExport) != 0;
}

// The lock keeps the handles, also if the block is freed meanwhile.
std::vector<Descriptor> Backing::share(const heap::Block& block, std::size_t first, std::size_t count) const {
  const std::lock_guard lock(mutex_);
  if (!is_exported(block)) return {};
  const std::vector<Extent> all = extents_locked(block.offset, block.bytes);
  std::vector<Descriptor> descriptors;
  for (std::size_t i = first; i < all.size() && descriptors.size() < count; ++i) {
    int fd = -1;
    // It fails near the limit of open files. The importer then asks again for the rest.
    if (driver::cuMemExportToShareableHandle(&fd, all[i].handle, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
                                             0) != CUDA_SUCCESS)
      break;
    fcntl(fd, F_SETFD, FD_CLOEXEC);
    descriptors.emplace_back(fd);
  }
  return descriptors;
}

}  // namespace hbmshim::pool
