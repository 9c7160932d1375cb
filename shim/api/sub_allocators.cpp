#include "shim/api/sub_allocators.h"

#include "shim/api/address_info.h"
#include "shim/api/traced.h"

namespace hbmshim::api {
namespace {

// Adds the allocations that the range lies in. False if part of it lies in none.
bool find_segments(Runtime& runtime, CUdeviceptr address, std::uint64_t bytes,
                   std::vector<trace::Key>& keys) {
  if (const memory::Physical::Ref first = runtime.physicals().around(address)) {
    const memory::Physical::Ref last = runtime.physicals().around(address + bytes - 1);
    if (last != nullptr) keys = {key_of(first->charge()), key_of(last->charge())};
    return last != nullptr;
  }
  AddressInfo info = locate(runtime, address);
  if (info.base == 0) {
    std::array attributes = {CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CU_POINTER_ATTRIBUTE_RANGE_SIZE};
    std::array<void*, 2> values = {&info.base, &info.bytes};
    driver::cuPointerGetAttributes(attributes.size(), attributes.data(), values.data(), info.query_address);
  }
  keys = {key_of(info.base)};
  return bytes <= saturating_sub(info.base + info.bytes, address);
}

}  // namespace

CUresult block_allocated(Runtime* runtime, CUdeviceptr address, std::uint64_t bytes) {
  if (address == 0 || bytes == 0 || address + bytes < address) return CUDA_ERROR_INVALID_VALUE;
  trace::Recorder* recorder = runtime != nullptr ? runtime->tracer() : nullptr;
  if (recorder == nullptr) return CUDA_SUCCESS;
  std::vector<trace::Key> segments;
  return find_segments(*runtime, address, bytes, segments) &&
                 recorder->block_allocated(address, {.origin = recorder->origin(), .bytes = bytes}, segments)
             ? CUDA_SUCCESS
             : CUDA_ERROR_INVALID_VALUE;
}

CUresult block_freed(Runtime* runtime, CUdeviceptr address) {
  trace::Recorder* recorder = runtime != nullptr ? runtime->tracer() : nullptr;
  return address == 0 || recorder == nullptr || recorder->block_freed(address) ? CUDA_SUCCESS
                                                                               : CUDA_ERROR_INVALID_VALUE;
}

}  // namespace hbmshim::api
