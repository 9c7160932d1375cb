// Devices and their attributes.
#include <cstdio>

#include "tests/sim/api.h"
#include "tests/sim/driver.h"

namespace cudasim {
namespace {

int attribute_value(CUdevice_attribute attribute, int card) {
  if (settings().attributes.contains(attribute)) return settings().attributes.at(attribute);
  require(attribute <= CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED || driver_version() >= 12000);
  require(attribute <= CU_DEVICE_ATTRIBUTE_HOST_NUMA_ID || driver_version() >= 12050);
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED:
      return settings().vmm ? 1 : 0;
    case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED:
      return settings().rdma ? 1 : 0;
    case CU_DEVICE_ATTRIBUTE_HOST_NUMA_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED:
      return settings().vmm && settings().host_vmm ? 1 : 0;
    case CU_DEVICE_ATTRIBUTE_MPS_ENABLED:
      return settings().mps ? 1 : 0;
    case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
    case CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY:
    case CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY:
    case CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS:
    case CU_DEVICE_ATTRIBUTE_CONCURRENT_KERNELS:
    case CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED:
      return 1;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
      return 9;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
      return static_cast<int>(multiprocessors());
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE:
    case CU_DEVICE_ATTRIBUTE_TEXTURE_PITCH_ALIGNMENT:
      return 32;
    case CU_DEVICE_ATTRIBUTE_TEXTURE_ALIGNMENT:
      return kSmallAlignment;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
      return 1024;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR:
      return kThreadsPerMultiprocessor;
    case CU_DEVICE_ATTRIBUTE_MAX_PITCH:
      return INT32_MAX;
    case CU_DEVICE_ATTRIBUTE_PCI_BUS_ID:
      return card + 1;
    default:
      require(attribute > 0 && attribute < CU_DEVICE_ATTRIBUTE_MAX);
      return 0;
  }
}

}  // namespace

void api::device_get(CUdevice* device, int ordinal) {
  device_of(ordinal);
  required(device) = ordinal;
}

void api::device_get_count(int* count) { required(count) = static_cast<int>(driver().devices.size()); }

void api::device_get_name(char* name, int length, CUdevice device) {
  require(name != nullptr && length > 0);
  std::snprintf(name, length, "Simulated GPU %d", device_of(device).card);
}

void api::device_get_uuid(CUuuid* uuid, CUdevice device) {
  required(uuid) = card_uuid(device_of(device).card);
}

void api::device_total_mem(size_t* bytes, CUdevice device) {
  required(bytes) = settings().card_bytes[device_of(device).card];
}

void api::device_get_attribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  required(value) = attribute_value(attribute, device_of(device).card);
}

void api::device_can_access_peer(int* possible, CUdevice device, CUdevice peer) {
  device_of(device);
  device_of(peer);
  required(possible) = can_access_peer(device, peer) ? 1 : 0;
}

}  // namespace cudasim
