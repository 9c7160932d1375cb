#include "tests/sim/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "tests/sim/driver.h"

namespace cudasim {
namespace {

constexpr size_t kBufferBytes = size_t{256} << 10;
constexpr auto kRead = CU_MEM_ACCESS_FLAGS_PROT_READ;
constexpr auto kReadWrite = CU_MEM_ACCESS_FLAGS_PROT_READWRITE;

// Pageable memory, as far as one can tell. A null pointer plus an offset is refused instead of followed.
bool is_plain_host_address(CUdeviceptr address) { return address >= 0x10000 && !is_device_address(address); }

// The last host range that was freed. It stays reserved, so that the next block of its size gets it, and not
// the stack of a thread that happens to start.
Range last_freed{};

void* map_host(CUdeviceptr at, size_t bytes, int access) {
  return mmap(to_pointer(at), bytes, access,
              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (at != 0 ? MAP_FIXED : 0), -1, 0);
}

}  // namespace

Extent::Extent(std::shared_ptr<Physical> mapped)
    : memory(std::move(mapped)), size(memory->size()), address(driver().addresses.take(size, kPage)) {
  require(address != 0, CUDA_ERROR_OUT_OF_MEMORY);
}

Extent::Extent(std::shared_ptr<Physical> mapped, CUdeviceptr at)
    : memory(std::move(mapped)), size(memory->size()), address(at), owns_address(false) {}

Extent::Extent(size_t bytes) : size(bytes) {
  const CUdeviceptr at = last_freed.bytes == size ? std::exchange(last_freed, {}).address : 0;
  void* host = map_host(at, size, PROT_READ | PROT_WRITE);
  require(host != MAP_FAILED, CUDA_ERROR_OUT_OF_MEMORY);
  address = to_address(host);
}

Extent::~Extent() {
  if (!memory) {
    map_host(address, size, PROT_NONE);
    const Range before = std::exchange(last_freed, {address, size});
    if (before.bytes != 0) munmap(to_pointer(before.address), before.bytes);
  } else if (owns_address) {
    driver().addresses.give_back(address, size);
  }
}

Region& add_region(Region region) {
  region.buffer_id = new_id();
  const CUdeviceptr address = region.address;
  return driver().regions.insert_or_assign(address, std::move(region)).first->second;
}

void remove_region(CUdeviceptr address, uint64_t buffer_id) {
  const Region* region = region_starting_at(address);
  if (region == nullptr || region->buffer_id != buffer_id) return;
  if (auto& slab = region->extent->slab) slab->give_back(address, round_up(region->size, kSmallAlignment));
  driver().regions.erase(address);
}

Region* region_at(CUdeviceptr address) {
  auto next = driver().regions.upper_bound(address);
  if (next == driver().regions.begin()) return nullptr;
  Region& region = (--next)->second;
  return address - region.address < region.size ? &region : nullptr;
}

Region* queried_region(CUdeviceptr address) {
  Region* region = region_at(address);
  return region != nullptr && region->pool && region->freeing ? nullptr : region;
}

Region* region_starting_at(CUdeviceptr address) {
  const auto found = driver().regions.find(address);
  return found == driver().regions.end() ? nullptr : &found->second;
}

const std::pair<const CUdeviceptr, size_t>* reservation_at(CUdeviceptr address) {
  auto next = driver().reservations.upper_bound(address);
  if (next == driver().reservations.begin()) return nullptr;
  --next;
  return address - next->first < next->second ? &*next : nullptr;
}

CUmemAccess_flags kernel_access(const Context& context, const Region& region) {
  if (region.kind == Region::kMapping) return static_cast<CUmemAccess_flags>(region.access[context.device]);
  if (region.pool) return region.pool->access[context.device];
  const auto& peers = context.root->peers;
  const bool reachable = !region.extent->memory || region.context->device == context.device ||
                         std::find(peers.begin(), peers.end(), region.context) != peers.end();
  return reachable ? kReadWrite : CU_MEM_ACCESS_FLAGS_PROT_NONE;
}

bool MemoryView::reaches(const Region* region, CUmemAccess_flags needed) const {
  if (region == nullptr) return false;
  if (agent_ == Agent::kPeerCopy || (agent_ == Agent::kCopy && region->kind != Region::kMapping)) return true;
  return (kernel_access(context_, *region) & needed) == needed;
}

// The driver copies between blocks of its own, and in the peer forms, through the host.
bool MemoryView::crosses_link(const Region& region) const {
  const Physical* memory = region.extent->memory.get();
  return memory != nullptr && memory->description().card != Physical::kHost &&
         region.device != context_.device &&
         (agent_ == Agent::kKernel || (agent_ == Agent::kCopy && region.kind == Region::kMapping));
}

void MemoryView::validate(CUdeviceptr address, size_t bytes, CUmemAccess_flags needed) const {
  const Region* region = region_at(address);
  if (region == nullptr && is_plain_host_address(address)) return;
  for (;;) {
    require(reaches(region, needed));
    const CUdeviceptr end = region->address + region->size;
    if (bytes <= end - address) return;
    require(region->kind == Region::kMapping);
    region = region_at(end);
    require(region != nullptr && region->kind == Region::kMapping);
  }
}

// Calls visit(memory or null for the host's, offset in it, bytes done so far, bytes in this piece).
template <typename Visit>
void MemoryView::for_each_piece(CUdeviceptr address, size_t bytes, CUmemAccess_flags needed,
                                Visit visit) const {
  for (size_t done = 0; done < bytes;) {
    const CUdeviceptr at = address + done;
    const Region* region = region_at(at);
    if (region == nullptr && agent_ != Agent::kKernel && is_plain_host_address(at)) {
      return visit(nullptr, 0, done, bytes - done);
    }
    require(reaches(region, needed), CUDA_ERROR_ILLEGAL_ADDRESS);
    require(!settings().links_lie || !crosses_link(*region), CUDA_ERROR_ILLEGAL_ADDRESS);
    const size_t piece = std::min<size_t>(bytes - done, region->address + region->size - at);
    visit(region->extent->memory.get(), at - region->extent->address, done, piece);
    done += piece;
  }
}

void MemoryView::read(CUdeviceptr from, void* to, size_t bytes) const {
  for_each_piece(from, bytes, kRead, [&](const Physical* memory, size_t offset, size_t done, size_t piece) {
    if (memory != nullptr) return memory->read(offset, static_cast<char*>(to) + done, piece);
    std::memcpy(static_cast<char*>(to) + done, to_pointer(from + done), piece);
  });
}

void MemoryView::write(CUdeviceptr to, const void* from, size_t bytes) const {
  for_each_piece(to, bytes, kReadWrite,
                 [&](const Physical* memory, size_t offset, size_t done, size_t piece) {
                   if (memory != nullptr)
                     return memory->write(offset, static_cast<const char*>(from) + done, piece);
                   std::memcpy(to_pointer(to + done), static_cast<const char*>(from) + done, piece);
                 });
}

void MemoryView::copy(CUdeviceptr to, CUdeviceptr from, size_t bytes) const {
  std::vector<char> buffer(std::min(bytes, kBufferBytes));
  for (size_t done = 0; done < bytes; done += buffer.size()) {
    const size_t piece = std::min(buffer.size(), bytes - done);
    read(from + done, buffer.data(), piece);
    write(to + done, buffer.data(), piece);
  }
}

void MemoryView::fill(CUdeviceptr to, size_t bytes, uint32_t pattern) const {
  if (pattern == 0 && is_device_address(to)) {
    return for_each_piece(to, bytes, kReadWrite,
                          [](const Physical* memory, size_t offset, size_t, size_t piece) {
                            if (memory != nullptr) memory->clear(offset, piece);
                          });
  }
  const std::vector<uint32_t> buffer(std::min(bytes, kBufferBytes) / sizeof pattern + 1, pattern);
  for (size_t done = 0; done < bytes; done += kBufferBytes) {
    write(to + done, buffer.data(), std::min(kBufferBytes, bytes - done));
  }
}

}  // namespace cudasim
