#include "shim/api/queries.h"

#include <cstring>

#include "shim/api/address_info.h"

namespace hbmshim::api {
namespace {

// The program's buffers have the right size, but any type and alignment.
template <typename Value>
void store(void* to, Value value) {
  std::memcpy(to, &value, sizeof(Value));  // NOLINT(bugprone-sizeof-expression): a handle is a pointer
}

void replace_address(void* value, CUdeviceptr query_address, CUdeviceptr address) {
  if (std::memcmp(value, &query_address, sizeof query_address) == 0) store(value, address);
}

void set_sync_memops(Runtime& runtime, const AddressInfo& info, bool on) {
  if (on) runtime.expect_sync_memops();
  if (info.import != nullptr) {
    info.import->sync_memops = on;
  } else {
    set_pin(runtime, info.base, heap::kSyncMemops, on);
  }
}

void describe_block(Runtime& runtime, const AddressInfo& info, CUdeviceptr address,
                    CUpointer_attribute attribute, void* value) {
  const std::uint64_t mapping_step = info.mem_pool != nullptr ? streams::MemPool::kStep : heap::kPage;
  const CUdeviceptr mapping_base = info.base / mapping_step * mapping_step;
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
    case CU_POINTER_ATTRIBUTE_MEMORY_BLOCK_ID:
      return store(value, info.buffer_id);
    case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS:
      return store(value, info.sync_memops ? 1 : 0);
    case CU_POINTER_ATTRIBUTE_P2P_TOKENS:
      return set_sync_memops(runtime, info, true);  // a documented side effect of asking
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
      return store(value, info.base);
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
      return store<std::size_t>(value, info.bytes);
    case CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR:
      return store<CUdeviceptr>(value, mapping_base);
    case CU_POINTER_ATTRIBUTE_MAPPING_SIZE:
      return store<std::size_t>(value, round_up(info.base + info.bytes - mapping_base, mapping_step));
    case CU_POINTER_ATTRIBUTE_CONTEXT:
      if (info.mem_pool != nullptr) store<CUcontext>(value, nullptr);
      return;
    case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE:
      if (info.mem_pool != nullptr) store(value, info.mem_pool);
      return;
    case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
      if (info.import != nullptr || info.mem_pool != nullptr) store(value, 0);
      return;
    case CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE:
      if (!info.abilities.rdma) store(value, 0);
      return;
    case CU_POINTER_ATTRIBUTE_IS_HW_DECOMPRESS_CAPABLE:
      if (!info.abilities.decompress) store(value, 0);
      return;
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
      // An import may lie on another device than the context that opened it.
      if (info.import != nullptr) driver::cuPointerGetAttribute(value, attribute, address);
      return;
    default:
      return;
  }
}

// The driver calls a handle on the host host memory, which a program would then read with the CPU.
void hide_spill(const memory::Physical::Ref& memory, std::span<const CUpointer_attribute> attributes,
                void* const* values) {
  if (memory == nullptr || memory->home() == nullptr) return;
  for (std::size_t i = 0; i < attributes.size(); ++i) {
    if (values[i] == nullptr) continue;
    if (attributes[i] == CU_POINTER_ATTRIBUTE_MEMORY_TYPE) store<unsigned>(values[i], CU_MEMORYTYPE_DEVICE);
    if (attributes[i] == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL) store<int>(values[i], memory->home()->device);
  }
}

}  // namespace

CUresult address_range(Runtime& runtime, CUdeviceptr address, CUdeviceptr* base, std::size_t* bytes,
                       DriverCallAt call) {
  const AddressInfo info = locate(runtime, address);
  HBMSHIM_TRY(while_mapped(runtime, info.query_address, [&] { return call(info.query_address); }));
  if (info.base != 0 && base != nullptr) *base = info.base;
  if (info.base != 0 && bytes != nullptr) *bytes = info.bytes;
  return CUDA_SUCCESS;
}

CUresult pointer_attributes(Runtime& runtime, CUdeviceptr address, unsigned count,
                            const CUpointer_attribute* attributes, void* const* values, DriverCallAt call) {
  const AddressInfo info = locate(runtime, address);
  HBMSHIM_TRY(while_mapped(runtime, info.query_address, [&] { return call(info.query_address); }));
  if (info.query_address == address && info.base == 0) {
    hide_spill(runtime.physicals().around(address), {attributes, count}, values);
    return CUDA_SUCCESS;
  }
  for (unsigned i = 0; i < count; ++i) {
    if (values[i] == nullptr) continue;
    if (attributes[i] == CU_POINTER_ATTRIBUTE_DEVICE_POINTER ||
        attributes[i] == CU_POINTER_ATTRIBUTE_HOST_POINTER) {
      replace_address(values[i], info.query_address, address);
    } else if (info.base != 0) {
      describe_block(runtime, info, address, attributes[i], values[i]);
    }
  }
  return CUDA_SUCCESS;
}

CUresult export_dma_buf(Runtime& runtime, CUdeviceptr address, std::size_t bytes, DriverCallAt call) {
  pin_mapped_range(runtime, address, bytes);
  const AddressInfo info = locate(runtime, address);
  if (info.base == 0) return call(info.query_address);
  if (info.import == nullptr) set_pin(runtime, address, heap::kDmaBuf, true);
  return call(address);
}

CUresult set_pointer_attribute(Runtime& runtime, const void* value, CUpointer_attribute attribute,
                               CUdeviceptr address, DriverCallAt call) {
  const AddressInfo info = locate(runtime, address);
  HBMSHIM_TRY(while_mapped(runtime, info.query_address, [&] { return call(info.query_address); }));
  if (info.base == 0 || attribute != CU_POINTER_ATTRIBUTE_SYNC_MEMOPS) return CUDA_SUCCESS;
  unsigned on = 0;
  std::memcpy(&on, value, sizeof on);
  set_sync_memops(runtime, info, on != 0);
  return CUDA_SUCCESS;
}

}  // namespace hbmshim::api
