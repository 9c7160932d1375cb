#include "shim/pool/backing.h"

#include <fcntl.h>

#include <algorithm>

#include "shim/base/log.h"
#include "shim/driver/mapping.h"

namespace hbmshim::pool {
namespace {

// Whether such handles can be made, given the memory.
CUresult try_out(const CUmemAllocationProp& properties, std::size_t bytes) {
  CUmemGenericAllocationHandle trial = 0;
  const CUresult result = driver::cuMemCreate(&trial, bytes, &properties, 0);
  if (result == CUDA_SUCCESS) driver::insist(driver::cuMemRelease, trial);
  return result == CUDA_ERROR_OUT_OF_MEMORY ? CUDA_SUCCESS : result;
}

}  // namespace

Backing::Backing(CUdevice device, const heap::Geometry& geometry)
    : geometry_(geometry),
      properties_{.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                  .requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
                  .location = {CU_MEM_LOCATION_TYPE_DEVICE, device}},
      access_{driver::read_write_from(device)},
      handles_(geometry.slots) {}

std::optional<Backing> Backing::reserve(CUdevice device, const heap::Geometry& geometry,
                                        std::string& why_not) {
  Backing chunks(device, geometry);
  if (!chunks.reserve_addresses(why_not)) return std::nullopt;
  chunks.choose_abilities();
  return chunks;
}

std::optional<Backing> Backing::reserve_with_host(CUdevice device, int node, const heap::Geometry& geometry,
                                                  std::string& why_not) {
  Backing chunks(device, geometry);
  if (const CUresult result = chunks.choose_host_properties(node); result != CUDA_SUCCESS) {
    why_not = std::string("its driver has no host-located virtual memory (") + driver::error_name(result) +
              "). That needs CUDA 12.2 or newer and, in Docker, --cap-add SYS_NICE";
    return std::nullopt;
  }
  return chunks.reserve_addresses(why_not) ? std::optional(std::move(chunks)) : std::nullopt;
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
CUresult Backing::choose_host_properties(int node) {
  host_properties_ = properties_;
  host_properties_.location = {CU_MEM_LOCATION_TYPE_HOST_NUMA, node};
  const CUresult result = try_out(host_properties_, heap::kPage);
  if (result == CUDA_SUCCESS) return result;
  host_properties_ = {.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = {CU_MEM_LOCATION_TYPE_HOST, 0}};
  if (try_out(host_properties_, heap::kPage) != CUDA_SUCCESS) return result;
  log::warn(
      "device %d: NUMA node %d was refused with %s, so spilled blocks may lie on any node, and other "
      "processes cannot open them",
      properties_.location.id, node, driver::error_name(result));
  return CUDA_SUCCESS;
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

CUresult Backing::create(heap::Slot slot) { return create_with(properties_, slot); }

CUresult Backing::create_on_host(heap::Slot slot) { return create_with(host_properties_, slot); }

CUresult Backing::create_with(const CUmemAllocationProp& properties, heap::Slot slot) {
  Handle handle{.on_host = properties.location.type != CU_MEM_LOCATION_TYPE_DEVICE};
  HBMSHIM_TRY(driver::cuMemCreate(&handle.value, geometry_.chunk_bytes, &properties, 0));
  HBMSHIM_TRY(place(handle, slot));
  report(slot, true, false);
  return CUDA_SUCCESS;
}

CUresult Backing::move(heap::Slot from, heap::Slot to) {
  HBMSHIM_TRY(driver::cuMemUnmap(address_of(from), geometry_.chunk_bytes));
  const CUresult result = place(vacate(from), to);
  report(from, false, result == CUDA_SUCCESS);
  if (result == CUDA_SUCCESS) report(to, true, true);
  return result;
}

CUresult Backing::destroy(heap::Slot slot) {
  if (!driver::insist(driver::cuMemUnmap, address_of(slot), geometry_.chunk_bytes))
    return CUDA_ERROR_UNMAP_FAILED;
  driver::insist(driver::cuMemRelease, vacate(slot).value);
  report(slot, false, false);
  return CUDA_SUCCESS;
}

CUresult Backing::grant(CUdevice device) {
  if (std::ranges::any_of(access_, [&](const CUmemAccessDesc& known) { return known.location.id == device; }))
    return CUDA_SUCCESS;
  const CUmemAccessDesc access = driver::read_write_from(device);
  for (heap::Slot first = 0, end = 0; first < geometry_.slots; first = end + 1) {
    for (end = first; end < geometry_.slots && has(end);) ++end;
    if (end == first) continue;
    HBMSHIM_TRY(driver::cuMemSetAccess(address_of(first), (end - first) * geometry_.chunk_bytes, &access, 1));
  }
  access_.push_back(access);
  return CUDA_SUCCESS;
}

Descriptor Backing::share(heap::Slot slot) const {
  int fd = -1;
  if (driver::cuMemExportToShareableHandle(&fd, handle(slot), CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0) !=
      CUDA_SUCCESS) {
    return {};
  }
  fcntl(fd, F_SETFD, FD_CLOEXEC);
  return Descriptor(fd);
}

Backing::Handle Backing::vacate(heap::Slot slot) {
  --count_;
  if (is_on_host(slot)) --host_count_;
  return *std::exchange(handles_[slot], std::nullopt);
}

// Takes over the handle: it is released if it cannot be mapped.
CUresult Backing::place(Handle handle, heap::Slot slot) {
  const CUresult result = driver::map(address_of(slot), geometry_.chunk_bytes, handle.value, access_);
  if (result == CUDA_SUCCESS) {
    handles_[slot] = handle;
    ++count_;
    if (handle.on_host) ++host_count_;
  } else {
    driver::insist(driver::cuMemRelease, handle.value);
  }
  return result;
}

}  // namespace hbmshim::pool
