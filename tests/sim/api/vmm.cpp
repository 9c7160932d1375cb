// Virtual memory management. None of it needs a context, waits for work, or disturbs a capture.
#include <span>

#include "tests/sim/api.h"
#include "tests/sim/driver.h"

namespace cudasim {
namespace {

void require_vmm() { require(settings().vmm, CUDA_ERROR_NOT_SUPPORTED); }

bool whole_pages(size_t size) { return size != 0 && size % kPage == 0; }

// The card that the properties name, or Physical::kHost.
int card_of(const CUmemAllocationProp& properties) {
  require(properties.type == CU_MEM_ALLOCATION_TYPE_PINNED);
  if (properties.location.type == CU_MEM_LOCATION_TYPE_HOST_NUMA) {
    require(driver_version() >= 12020);
    int nearest = 0;
    api::device_get_attribute(&nearest, CU_DEVICE_ATTRIBUTE_HOST_NUMA_ID, 0);
    require(settings().host_vmm && settings().numa && properties.location.id == nearest);
    require(properties.allocFlags.gpuDirectRDMACapable == 0);
    return Physical::kHost;
  }
  if (properties.location.type == CU_MEM_LOCATION_TYPE_HOST) {
    require(driver_version() >= 13000);
    require(settings().host_vmm && properties.requestedHandleTypes == CU_MEM_HANDLE_TYPE_NONE);
    return Physical::kHost;
  }
  return device_of(device_around(properties.location)).card;
}

CUdevice owner_of(const Physical& memory) {
  const int card = memory.description().card;
  return card == Physical::kHost ? 0 : device_for_card(card);
}

CUmemGenericAllocationHandle retain(const std::shared_ptr<Physical>& memory) {
  Handle& handle = driver().handles[memory->id()];
  handle.memory = memory;
  ++handle.references;
  return memory->id();
}

Handle& handle_of(CUmemGenericAllocationHandle id) {
  const auto found = driver().handles.find(id);
  require(found != driver().handles.end());
  return found->second;
}

bool any_region_in(CUdeviceptr address, size_t size) {
  const auto next = driver().regions.lower_bound(address);
  return region_at(address) != nullptr || (next != driver().regions.end() && next->first - address < size);
}

// The range must consist of whole mappings.
std::vector<Region*> mappings_in(CUdeviceptr address, size_t size) {
  require(size != 0);
  std::vector<Region*> mappings;
  for (size_t done = 0; done < size; done += mappings.back()->size) {
    Region* region = region_starting_at(address + done);
    require(region != nullptr && region->kind == Region::kMapping && region->size <= size - done);
    mappings.push_back(region);
  }
  return mappings;
}

}  // namespace

void api::mem_get_granularity(size_t* granularity, const CUmemAllocationProp* properties,
                              CUmemAllocationGranularity_flags /*option*/) {
  require_vmm();
  card_of(required(properties));
  required(granularity) = kPage;
}

void api::mem_address_reserve(CUdeviceptr* address, size_t size, size_t alignment, CUdeviceptr hint,
                              unsigned long long flags) {
  require_vmm();
  require(address != nullptr && whole_pages(size) && (alignment & (alignment - 1)) == 0 && flags == 0);
  const CUdeviceptr start = driver().addresses.take(size, std::max(alignment, kPage), hint);
  require(start != 0, CUDA_ERROR_OUT_OF_MEMORY);
  driver().reservations[start] = size;
  *address = start;
}

void api::mem_address_free(CUdeviceptr address, size_t size) {
  const auto* reservation = reservation_at(address);
  require(reservation != nullptr && reservation->first == address && reservation->second == size);
  require(!any_region_in(address, size));
  driver().reservations.erase(address);
  driver().addresses.give_back(address, size);
}

void api::mem_create(CUmemGenericAllocationHandle* handle, size_t size, const CUmemAllocationProp* properties,
                     unsigned long long flags) {
  require_vmm();
  require(handle != nullptr && whole_pages(size) && flags == 0);
  const int card = card_of(required(properties));
  // As for a user without an IMEX channel.
  require((properties->requestedHandleTypes & CU_MEM_HANDLE_TYPE_FABRIC) == 0, CUDA_ERROR_NOT_PERMITTED);
  require((properties->requestedHandleTypes & ~CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR) == 0,
          CUDA_ERROR_NOT_SUPPORTED);
  require(properties->allocFlags.usage != CU_MEM_CREATE_USAGE_HW_DECOMPRESS || driver_version() >= 12080);
  require(settings().rdma || properties->allocFlags.gpuDirectRDMACapable == 0);
  require(size <= kDeviceAddressBytes, CUDA_ERROR_OUT_OF_MEMORY);
  *handle = retain(Physical::create({size, card, *properties}, card == Physical::kHost ? 0 : size));
}

void api::mem_release(CUmemGenericAllocationHandle handle) {
  if (--handle_of(handle).references == 0) driver().handles.erase(handle);
}

void api::mem_map(CUdeviceptr address, size_t size, size_t offset, CUmemGenericAllocationHandle handle,
                  unsigned long long flags) {
  const auto& memory = handle_of(handle).memory;
  const auto* reservation = reservation_at(address);
  require(flags == 0 && address % kPage == 0 && whole_pages(size) && size <= memory->size());
  require(reservation != nullptr && size <= reservation->first + reservation->second - address);
  require(offset == 0 && size == memory->size(), CUDA_ERROR_NOT_SUPPORTED);
  require(!any_region_in(address, size));
  add_region({Region::kMapping, address, size, std::make_shared<Extent>(memory, address), owner_of(*memory),
              nullptr});
}

void api::mem_unmap(CUdeviceptr address, size_t size) {
  for (const Region* mapping : mappings_in(address, size))
    remove_region(mapping->address, mapping->buffer_id);
  fault_pending_work({address, size});
}

void api::mem_set_access(CUdeviceptr address, size_t size, const CUmemAccessDesc* descriptions,
                         size_t count) {
  require(descriptions != nullptr && count != 0);
  const auto mappings = mappings_in(address, size);
  const std::span grants(descriptions, count);
  for (const auto& [location, flags] : grants) {
    require(location.type == CU_MEM_LOCATION_TYPE_DEVICE);
    device_of(location.id);
    for (const Region* mapping : mappings) {
      require(flags == CU_MEM_ACCESS_FLAGS_PROT_NONE || mapping->device == location.id ||
                  can_access_peer(location.id, mapping->device) ||
                  mapping->extent->memory->description().card == Physical::kHost,
              CUDA_ERROR_INVALID_DEVICE);
    }
  }
  for (const auto& [location, flags] : grants) {
    for (Region* mapping : mappings) mapping->access[location.id] = flags;
  }
}

// A cuMemAlloc block is accepted, and reports no access.
void api::mem_get_access(unsigned long long* flags, const CUmemLocation* location, CUdeviceptr address) {
  require(address != 0 && required(location).type == CU_MEM_LOCATION_TYPE_DEVICE);
  device_of(location->id);
  required(flags) = 0;
  *flags = required(queried_region(address)).access[location->id];
}

void api::mem_retain_handle(CUmemGenericAllocationHandle* handle, void* address) {
  const Region& region = required(region_at(to_address(address)));
  require(handle != nullptr && region.kind == Region::kMapping);
  *handle = retain(region.extent->memory);
}

void api::mem_get_properties(CUmemAllocationProp* properties, CUmemGenericAllocationHandle handle) {
  const Physical& memory = *handle_of(handle).memory;
  required(properties) = memory.description().properties;
  properties->location.id = owner_of(memory);  // The exporter may number the cards otherwise.
}

void api::mem_export(void* descriptor, CUmemGenericAllocationHandle handle, CUmemAllocationHandleType type,
                     unsigned long long flags) {
  Physical& memory = *handle_of(handle).memory;
  require(descriptor != nullptr && flags == 0 && type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
  require(memory.description().properties.requestedHandleTypes == type);
  *static_cast<int*>(descriptor) = memory.export_descriptor();
}

void api::mem_import(CUmemGenericAllocationHandle* handle, void* descriptor, CUmemAllocationHandleType type) {
  require_vmm();
  require(handle != nullptr && type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
  const auto memory = Physical::from_descriptor(static_cast<int>(to_address(descriptor)));
  require(memory != nullptr);
  *handle = retain(memory);
}

// There are no multicast objects. Like the driver's, it takes mapped memory only.
void api::multicast_bind_address(CUmemGenericAllocationHandle /*object*/, CUdevice device, size_t /*offset*/,
                                 CUdeviceptr address, size_t size, unsigned long long /*flags*/) {
  device_of(device);
  mappings_in(address, size);
}

}  // namespace cudasim
