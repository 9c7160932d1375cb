// Queries about an address.
#include <sys/mman.h>
#include <cstring>

#include "tests/sim/api.h"
#include "tests/sim/driver.h"

namespace cudasim {
namespace {

constexpr int kNoDevice = -2;
constexpr size_t kHostPage = 4096;

size_t width_of(CUpointer_attribute attribute) {
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
    case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS:
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
    case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
    case CU_POINTER_ATTRIBUTE_MAPPED:
    case CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE:
    case CU_POINTER_ATTRIBUTE_ACCESS_FLAGS:
    case CU_POINTER_ATTRIBUTE_IS_HW_DECOMPRESS_CAPABLE:
      return sizeof(int);
    case CU_POINTER_ATTRIBUTE_P2P_TOKENS:
      return sizeof(CUDA_POINTER_ATTRIBUTE_P2P_TOKENS);
    default:
      require(attribute >= CU_POINTER_ATTRIBUTE_CONTEXT && attribute <= CU_POINTER_ATTRIBUTE_MEMORY_BLOCK_ID);
      return sizeof(uint64_t);
  }
}

void store(void* to, CUpointer_attribute attribute, uint64_t value) {
  require(to != nullptr);
  const std::array<uint64_t, 2> padded{value};
  std::memcpy(to, padded.data(), width_of(attribute));
}

uint64_t flag(bool value) { return value ? 1 : 0; }

uint64_t current_access(const Region& region) {
  if (const Context* context = this_thread().top()) return kernel_access(*context, region);
  return region.kind == Region::kMapping ? CU_MEM_ACCESS_FLAGS_PROT_NONE : CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
}

uint64_t value_of(CUpointer_attribute attribute, const Region& region, CUdeviceptr address) {
  const Physical* memory = region.extent->memory.get();
  const CUmemAllocationProp created =
      memory != nullptr ? memory->description().properties : CUmemAllocationProp{};
  const bool native = region.kind == Region::kNative;
  const bool mapping = region.kind == Region::kMapping;
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
      return to_address(region.context);
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
      return region.kind == Region::kPinned ||
                     (mapping && created.location.type != CU_MEM_LOCATION_TYPE_DEVICE)
                 ? CU_MEMORYTYPE_HOST
                 : CU_MEMORYTYPE_DEVICE;
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
      return this_thread().top() != nullptr && current_access(region) != 0 ? address : 0;
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
      return memory == nullptr ? address : 0;
    case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS:
      return region.sync_memops ? 1 : 0;
    case CU_POINTER_ATTRIBUTE_MAPPED:
      return 1;
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
      return region.buffer_id;
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
      return flag(region.kind == Region::kManaged);
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
      return region.device;
    case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
      return flag(native);
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
      return mapping ? reservation_at(address)->first : region.address;
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
      return mapping ? reservation_at(address)->second : region.size;
    case CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES:
      return region.pool ? region.pool->handle_types : created.requestedHandleTypes;
    case CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE:
      return flag(native ? settings().rdma : created.allocFlags.gpuDirectRDMACapable != 0);
    case CU_POINTER_ATTRIBUTE_ACCESS_FLAGS:
      return current_access(region);
    case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE:
      return region.graph_owned ? 0 : to_address(region.pool.get());
    case CU_POINTER_ATTRIBUTE_MAPPING_SIZE:
      return region.pool ? round_up(region.size, AsyncPool::kStep) : region.extent->size;
    case CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR:
      return region.extent->address;
    case CU_POINTER_ATTRIBUTE_MEMORY_BLOCK_ID:
      return memory != nullptr ? memory->id() : 0;
    case CU_POINTER_ATTRIBUTE_IS_HW_DECOMPRESS_CAPABLE:
      return flag(native || (created.allocFlags.usage & CU_MEM_CREATE_USAGE_HW_DECOMPRESS) != 0);
    default:
      return 0;
  }
}

// The plural call succeeds for any address, and leaves the range alone where there is none.
void store_for_unknown(void* to, CUpointer_attribute attribute, CUdeviceptr address) {
  const auto* reservation = reservation_at(address);
  if (attribute == CU_POINTER_ATTRIBUTE_RANGE_START_ADDR) {
    if (reservation != nullptr) store(to, attribute, reservation->first);
  } else if (attribute == CU_POINTER_ATTRIBUTE_RANGE_SIZE) {
    if (reservation != nullptr) store(to, attribute, reservation->second);
  } else if (attribute == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL) {
    store(to, attribute, kNoDevice);
  } else {
    store(to, attribute, attribute == CU_POINTER_ATTRIBUTE_HOST_POINTER ? address : 0);
  }
}

}  // namespace

void api::pointer_get_attribute(void* data, CUpointer_attribute attribute, CUdeviceptr address) {
  const uint64_t value = value_of(attribute, required(queried_region(address)), address);
  store(data, attribute, value);
  if (attribute == CU_POINTER_ATTRIBUTE_P2P_TOKENS) queried_region(address)->sync_memops = true;
  if (attribute == CU_POINTER_ATTRIBUTE_DEVICE_POINTER) live_context(nullptr);
  if (attribute == CU_POINTER_ATTRIBUTE_DEVICE_POINTER || attribute == CU_POINTER_ATTRIBUTE_HOST_POINTER) {
    require(value != 0);
  }
}

void api::pointer_get_attributes(unsigned count, CUpointer_attribute* attributes, void** data,
                                 CUdeviceptr address) {
  require(count != 0 && attributes != nullptr && data != nullptr);
  const Region* region = queried_region(address);
  for (unsigned i = 0; i < count; ++i) {
    require(attributes[i] != CU_POINTER_ATTRIBUTE_P2P_TOKENS);
    if (region != nullptr) {
      store(data[i], attributes[i], value_of(attributes[i], *region, address));
    } else {
      store_for_unknown(data[i], attributes[i], address);
    }
  }
}

void api::pointer_set_attribute(const void* value, CUpointer_attribute attribute, CUdeviceptr address) {
  require(value != nullptr && attribute == CU_POINTER_ATTRIBUTE_SYNC_MEMOPS);
  Region& region = required(queried_region(address));
  require(region.kind != Region::kMapping, CUDA_ERROR_NOT_SUPPORTED);
  region.sync_memops = *static_cast<const unsigned*>(value) != 0;
}

void api::mem_get_address_range(CUdeviceptr* base, size_t* size, CUdeviceptr address) {
  if (base != nullptr) *base = 0;
  if (size != nullptr) *size = 0;
  usable_context();
  const Region* region = queried_region(address);
  require(region != nullptr, CUDA_ERROR_NOT_FOUND);
  if (base != nullptr) *base = region->address;
  if (size != nullptr) *size = region->size;
}

// The descriptor can be closed and passed on, but no device here could read through it.
void api::mem_get_range_handle(void* descriptor, CUdeviceptr address, size_t size, CUmemRangeHandleType type,
                               unsigned long long /*flags*/) {
  const Context& context = usable_context();
  require(settings().rdma, CUDA_ERROR_NOT_SUPPORTED);
  require(descriptor != nullptr && type == CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD && is_device_address(address));
  require(size != 0 && size % kHostPage == 0 && address % kHostPage == 0);
  // A stream-ordered block lies in a larger mapping, all of which can be had.
  const Region* region = queried_region(address);
  if (region == nullptr || !region->pool)
    MemoryView(context, Agent::kPeerCopy).validate(address, size, CU_MEM_ACCESS_FLAGS_PROT_READ);
  const int file = memfd_create("cudasim-dma-buf", MFD_CLOEXEC);
  require(file >= 0, CUDA_ERROR_OPERATING_SYSTEM);
  *static_cast<int*>(descriptor) = file;
}

}  // namespace cudasim
