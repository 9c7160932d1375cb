// cuMemAlloc and its relatives: pitched, managed and pinned memory, and arrays.
#include <algorithm>
#include <bit>

#include "tests/sim/api.h"
#include "tests/sim/driver.h"

namespace cudasim {
namespace {

constexpr size_t kLargestSmallBlock = kMiB;

std::shared_ptr<Extent> new_extent(const Context& context, size_t bytes) {
  require(bytes <= kDeviceAddressBytes, CUDA_ERROR_OUT_OF_MEMORY);
  const size_t size = round_up(bytes, kPage);
  return std::make_shared<Extent>(Physical::create({size, device_of(context.device).card}, size));
}

std::pair<CUdeviceptr, std::shared_ptr<Extent>> place(Context& context, size_t bytes) {
  if (bytes > kLargestSmallBlock) {
    auto extent = new_extent(context, bytes);
    return {extent->address, extent};
  }
  const size_t size = round_up(bytes, kSmallAlignment);
  std::erase_if(context.slabs, [](const auto& slab) { return slab.expired(); });
  for (const auto& known : context.slabs) {
    const auto extent = known.lock();
    if (const CUdeviceptr address = extent->slab->take(size, kSmallAlignment)) return {address, extent};
  }
  const auto extent = new_extent(context, kPage);
  context.slabs.push_back(extent);
  return {extent->slab.emplace(extent->address, kPage).take(size, kSmallAlignment), extent};
}

Context& allocating_context() {
  Context& context = *usable_context().root;
  check_unsafe_call();
  return context;
}

// Managed memory is never charged to the card: it looks free, as it does until it is touched.
CUdeviceptr allocate_on_host(Region::Kind kind, size_t bytes) {
  Context& context = allocating_context();
  require(bytes != 0);
  const auto extent = std::make_shared<Extent>(bytes);
  return add_region({kind, extent->address, bytes, extent, context.device, &context}).address;
}

void wait_and_free(Region& region) {
  require(!region.freeing);
  if (region.context != nullptr) refuse_if_spoilt(*region.context);
  Markers markers = region.copies;
  for (const auto& [handle, context] : driver().contexts) {
    const auto& peers = context->peers;
    if (context.get() == region.context || std::count(peers.begin(), peers.end(), region.context) != 0) {
      append(markers, all_work(*context));
    }
  }
  const CUdeviceptr address = region.address;
  const uint64_t buffer_id = region.buffer_id;
  const Device& device = device_of(region.device);
  wait_for(markers);
  if (device.sticky_error != CUDA_SUCCESS) refuse(device.sticky_error);
  const Region* still_there = region_starting_at(address);
  require(still_there != nullptr && still_there->buffer_id == buffer_id);
  remove_region(address, buffer_id);
}

size_t element_bytes(CUarray_format format) {
  switch (format) {
    case CU_AD_FORMAT_UNSIGNED_INT8:
    case CU_AD_FORMAT_SIGNED_INT8:
      return 1;
    case CU_AD_FORMAT_UNSIGNED_INT16:
    case CU_AD_FORMAT_SIGNED_INT16:
    case CU_AD_FORMAT_HALF:
      return 2;
    default:
      return 4;
  }
}

// Each level is made of whole tiles.
std::shared_ptr<Resource> new_array(const CUDA_ARRAY3D_DESCRIPTOR& shape, unsigned levels) {
  constexpr size_t kLongestSide = 131072;
  Context& context = allocating_context();
  require(shape.Width != 0 && shape.NumChannels - 1 < 4);
  require(std::max({shape.Width, shape.Height, shape.Depth}) <= kLongestSide);
  size_t bytes = 0;
  for (unsigned level = 0; level < std::clamp(levels, 1U, 18U); ++level) {
    const auto side = [&](size_t full) { return std::max<size_t>(full >> level, 1); };
    const auto tiled = [&](size_t full, size_t tile) {
      return round_up(side(full), std::min(tile, std::bit_ceil(side(full))));
    };
    const size_t row = round_up(side(shape.Width) * element_bytes(shape.Format) * shape.NumChannels, 64);
    bytes += row * tiled(shape.Height, shape.Depth == 0 ? 128 : 8) * tiled(shape.Depth, 16);
  }
  return std::make_shared<Resource>(context, round_up(bytes, kPage));
}

}  // namespace

void api::mem_alloc(CUdeviceptr* address, size_t bytes) {
  Context& context = allocating_context();
  required(address) = 0;
  require(bytes != 0);
  const auto [start, extent] = place(context, bytes);
  *address = add_region({Region::kNative, start, bytes, extent, context.device, &context}).address;
}

// The 32-bit form needs a context from the first cuCtxCreate, which no program can make any more.
void api::mem_alloc_32(CUdeviceptr_v1* /*address*/, unsigned /*bytes*/) {
  refuse(CUDA_ERROR_INVALID_CONTEXT);
}

void api::mem_alloc_pitch(CUdeviceptr* address, size_t* pitch, size_t width, size_t height,
                          unsigned element) {
  allocating_context();
  required(address) = 0;
  required(pitch) = 0;
  require((element == 4 || element == 8 || element == 16) && width != 0 && height != 0);
  *pitch = round_up(width, kSmallAlignment);
  size_t bytes = 0;
  require(!__builtin_mul_overflow(*pitch, height, &bytes));
  mem_alloc(address, bytes);
}

void api::mem_free(CUdeviceptr address) {
  check_unsafe_call();
  if (const Context* current = this_thread().top()) refuse_if_spoilt(*current);
  if (address == 0) return;
  Region* region = region_starting_at(address);
  require(region != nullptr);
  if (region->kind == Region::kPooled) {
    require(!region->freeing);
    return_to_pool(*region);
    if (region->graph_owned) return;
    if (driver().pools.contains(region->pool.get())) region->pool->trim_to_threshold();
    remove_region(address, region->buffer_id);
    return;
  }
  require(region->kind == Region::kNative || region->kind == Region::kManaged);
  wait_and_free(*region);
}

void api::mem_get_info(size_t* free, size_t* total) {
  const int card = device_of(usable_context().device).card;
  const size_t size = settings().card_bytes[card];
  Physical::collect_orphans();
  if (free != nullptr) *free = size - std::min(size, used_bytes(card));
  if (total != nullptr) *total = size;
}

void api::mem_alloc_managed(CUdeviceptr* address, size_t bytes, unsigned flags) {
  require(address != nullptr && (flags == CU_MEM_ATTACH_GLOBAL || flags == CU_MEM_ATTACH_HOST));
  *address = allocate_on_host(Region::kManaged, bytes);
}

void api::mem_alloc_host(void** pointer, size_t bytes) { mem_host_alloc(pointer, bytes, 0); }

void api::mem_host_alloc(void** pointer, size_t bytes, unsigned /*flags*/) {
  require(pointer != nullptr);
  *pointer = to_pointer(allocate_on_host(Region::kPinned, bytes));
}

// The driver accepts a VMM mapping here, but no cuMemAlloc block.
void api::mem_host_get_device_pointer(CUdeviceptr* address, void* pointer, unsigned flags) {
  usable_context();
  const Region* region = region_at(to_address(pointer));
  require(flags == 0 && region != nullptr &&
          (region->kind == Region::kPinned || region->kind == Region::kMapping));
  required(address) = to_address(pointer);
}

void api::mem_free_host(void* pointer) {
  check_unsafe_call();
  if (pointer == nullptr) return;
  Region* region = region_starting_at(to_address(pointer));
  require(region != nullptr && region->kind == Region::kPinned);
  wait_and_free(*region);
}

// Copies reach any host memory here, so registering only has its arguments checked.
void api::mem_host_register(void* pointer, size_t bytes, unsigned /*flags*/) {
  const Context* context = usable_context().root;
  require(pointer != nullptr && bytes > 0);
  require(driver().registered.emplace(to_address(pointer), Driver::Registered{bytes, context}).second,
          CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
}

void api::mem_host_unregister(void* pointer) {
  require(pointer != nullptr);
  require(driver().registered.erase(to_address(pointer)) == 1, CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
}

void api::array_create(CUarray* array, const CUDA_ARRAY_DESCRIPTOR* shape) {
  const CUDA_ARRAY3D_DESCRIPTOR solid{required(shape).Width, shape->Height, 0, shape->Format,
                                      shape->NumChannels};
  array_3d_create(array, &solid);
}

void api::array_3d_create(CUarray* array, const CUDA_ARRAY3D_DESCRIPTOR* shape) {
  require(array != nullptr);
  *array = add<CUarray>(driver().arrays, new_array(required(shape), 1));
}

void api::mipmap_create(CUmipmappedArray* mipmap, const CUDA_ARRAY3D_DESCRIPTOR* shape, unsigned levels) {
  require(mipmap != nullptr);
  *mipmap = add<CUmipmappedArray>(driver().arrays, new_array(required(shape), levels));
}

void api::mipmap_destroy(CUmipmappedArray mipmap) { array_destroy(reinterpret_cast<CUarray>(mipmap)); }

void api::array_destroy(CUarray array) {
  require(driver().arrays.erase(array) != 0, CUDA_ERROR_INVALID_HANDLE);
}

}  // namespace cudasim
