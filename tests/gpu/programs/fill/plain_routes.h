// The routes that take their memory within the call. Each asks for about `bytes`, and is false if refused.
#pragma once

#include "tally.h"

namespace fill {

using support::kMiB;

constexpr std::size_t kPage = 2 * kMiB;
constexpr std::size_t kArrayWidth = 4096;

inline std::size_t as_driver_rounds(std::size_t bytes) {
  return bytes > kMiB ? (bytes + kPage - 1) / kPage * kPage : bytes;
}

inline bool by_malloc(Tally& tally, std::size_t bytes) {
  void* block = nullptr;
  if (!tally.passes(cudaMalloc(&block, bytes))) return false;
  tally.add(as_driver_rounds(bytes), [=] { CHECK(cudaFree(block)); });
  return true;
}

inline bool by_pitch(Tally& tally, std::size_t bytes) {
  constexpr std::size_t kWidth = 513;  // the pitch is nearly twice that
  const std::size_t rows = bytes / 1024;
  void* block = nullptr;
  std::size_t pitch = 0;
  if (!tally.passes(cudaMallocPitch(&block, &pitch, kWidth, rows))) return false;
  tally.add(as_driver_rounds(pitch * rows), [=] { CHECK(cudaFree(block)); });
  return true;
}

inline bool by_managed(Tally& tally, std::size_t bytes) {
  void* block = nullptr;
  if (!tally.passes(cudaMallocManaged(&block, bytes))) return false;
  tally.add_managed(bytes, [=] { CHECK(cudaFree(block)); });
  return true;
}

// One column more than a round size, which the driver has to pad.
inline bool by_array(Tally& tally, std::size_t bytes) {
  const cudaChannelFormatDesc format = cudaCreateChannelDesc<float4>();
  const std::size_t rows = bytes / (kArrayWidth * sizeof(float4));
  cudaArray_t array = nullptr;
  if (!tally.passes(cudaMallocArray(&array, &format, kArrayWidth + 1, rows))) return false;
  tally.add(as_driver_rounds((kArrayWidth + 1) * rows * sizeof(float4)),
            [=] { CHECK(cudaFreeArray(array)); });
  return true;
}

inline bool by_mipmap(Tally& tally, std::size_t bytes) {
  constexpr unsigned kLevels = 3;
  const cudaChannelFormatDesc format = cudaCreateChannelDesc<float4>();
  const cudaExtent extent{kArrayWidth, bytes / (kArrayWidth * sizeof(float4)), 0};
  cudaMipmappedArray_t array = nullptr;
  if (!tally.passes(cudaMallocMipmappedArray(&array, &format, extent, kLevels))) return false;
  tally.add(as_driver_rounds(bytes + bytes / 4 + bytes / 16), [=] { CHECK(cudaFreeMipmappedArray(array)); });
  return true;
}

inline CUmemAllocationProp on_first_device() {
  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
  return properties;
}

inline bool by_handle(Tally& tally, std::size_t bytes) {
  const CUmemAllocationProp properties = on_first_device();
  CUmemGenericAllocationHandle handle = 0;
  if (!tally.passes(cuMemCreate(&handle, bytes, &properties, 0))) return false;
  tally.add(bytes, [=] { CHECK(cuMemRelease(handle)); });
  return true;
}

// The handle is released at once, so only the mapping keeps the memory.
inline bool by_mapping(Tally& tally, std::size_t bytes) {
  const CUmemAllocationProp properties = on_first_device();
  const CUmemAccessDesc access{properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CUmemGenericAllocationHandle handle = 0;
  if (!tally.passes(cuMemCreate(&handle, bytes, &properties, 0))) return false;
  CUdeviceptr address = 0;
  CHECK(cuMemAddressReserve(&address, bytes, 0, 0, 0));
  CHECK(cuMemMap(address, bytes, 0, handle, 0));
  CHECK(cuMemSetAccess(address, bytes, &access, 1));
  CHECK(tally.passes(cuMemRelease(handle)));
  tally.add(bytes, [=] {
    CHECK(cuMemUnmap(address, bytes));
    CHECK(cuMemAddressFree(address, bytes));
  });
  return true;
}

}  // namespace fill
