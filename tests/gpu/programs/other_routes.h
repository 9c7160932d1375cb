// Takes about `bytes` by a route other than cudaMalloc, uses them, and gives them back. A refusal is fatal.
#pragma once

#include <algorithm>

#include "support/memory.h"

namespace support {

constexpr unsigned char kRouteMark = 0x5a;

inline void write_and_read(void* block, std::size_t bytes) {
  CHECK(cudaMemset(block, kRouteMark, bytes));
  CHECK(both_ends_hold(block, bytes, kRouteMark));
}

inline void use_array(std::size_t bytes) {
  constexpr std::size_t kWidth = 32768;
  constexpr std::size_t kMaxRows = 65536;
  constexpr std::size_t kRowBytes = kWidth * sizeof(float4);
  const std::size_t rows = std::min(bytes / kRowBytes, kMaxRows);
  const cudaChannelFormatDesc format = cudaCreateChannelDesc<float4>();
  cudaArray_t array = nullptr;
  CHECK(cudaMallocArray(&array, &format, kWidth, rows));

  const std::vector<unsigned char> written(kRowBytes, kRouteMark);
  std::vector<unsigned char> read(kRowBytes);
  CHECK(cudaMemcpy2DToArray(array, 0, rows - 1, written.data(), kRowBytes, kRowBytes, 1, cudaMemcpyDefault));
  CHECK(cudaMemcpy2DFromArray(read.data(), kRowBytes, array, 0, rows - 1, kRowBytes, 1, cudaMemcpyDefault));
  CHECK(read == written);
  CHECK(cudaFreeArray(array));
}

inline void use_malloc_async(std::size_t bytes) {
  void* block = nullptr;
  CHECK(cudaMallocAsync(&block, bytes, nullptr));
  write_and_read(block, bytes);
  CHECK(cudaFreeAsync(block, nullptr));
}

// The graph has no node that frees the block, which therefore outlives the launch.
inline void use_graph_allocation(std::size_t bytes, cudaStream_t stream) {
  void* block = nullptr;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
  CHECK(cudaMallocAsync(&block, bytes, stream));
  CHECK(cudaStreamEndCapture(stream, &graph));
  CHECK(cudaGraphInstantiate(&executable, graph));
  CHECK(cudaGraphLaunch(executable, stream));
  CHECK(cudaStreamSynchronize(stream));
  write_and_read(block, bytes);
  CHECK(cudaFree(block));
  CHECK(cudaGraphExecDestroy(executable));
  CHECK(cudaGraphDestroy(graph));
  CHECK(cudaDeviceSynchronize());
  CHECK(cudaDeviceGraphMemTrim(0));
}

inline void use_mem_create(std::size_t bytes) {
  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
  std::size_t granule = 0;
  CHECK(cuMemGetAllocationGranularity(&granule, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
  bytes -= bytes % granule;

  CUmemGenericAllocationHandle handle = 0;
  CUdeviceptr address = 0;
  const CUmemAccessDesc access{properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CHECK(cuMemCreate(&handle, bytes, &properties, 0));
  CHECK(cuMemAddressReserve(&address, bytes, 0, 0, 0));
  CHECK(cuMemMap(address, bytes, 0, handle, 0));
  CHECK(cuMemSetAccess(address, bytes, &access, 1));
  write_and_read(reinterpret_cast<void*>(address), bytes);
  CHECK(cuMemUnmap(address, bytes));
  CHECK(cuMemRelease(handle));
}

}  // namespace support
