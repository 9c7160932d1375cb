// The routes through the driver's stream-ordered pools and graphs. Each is false if refused.
#pragma once

#include <cstdint>

#include "../device_work.h"
#include "tally.h"

namespace fill {

// One for each thread, so that a capture takes in no other route's work.
inline cudaStream_t own_stream() {
  thread_local const cudaStream_t stream = support::make_stream(cudaStreamNonBlocking);
  return stream;
}

inline void add_async(Tally& tally, std::size_t bytes, void* block) {
  tally.add(bytes, [=] { CHECK(cudaFreeAsync(block, own_stream())); });
}

inline bool by_default_pool(Tally& tally, std::size_t bytes) {
  void* block = nullptr;
  if (!tally.passes(cudaMallocAsync(&block, bytes, own_stream()))) return false;
  add_async(tally, bytes, block);
  return true;
}

// The entry that a program built with --default-stream per-thread calls.
inline bool by_per_thread_stream(Tally& tally, std::size_t bytes) {
  void* entry = nullptr;
  CHECK(cudaGetDriverEntryPointByVersion("cuMemAllocAsync", &entry, 12000, cudaEnablePerThreadDefaultStream));
  CHECK(entry != nullptr);
  CUdeviceptr block = 0;
  if (!tally.passes(reinterpret_cast<decltype(&cuMemAllocAsync)>(entry)(&block, bytes, nullptr)))
    return false;
  CHECK(cudaStreamSynchronize(cudaStreamPerThread));
  add_async(tally, bytes, reinterpret_cast<void*>(block));
  return true;
}

// It keeps what is freed, until it is destroyed after the tally's later blocks.
inline cudaMemPool_t make_keeping_pool(Tally& tally) {
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location = {cudaMemLocationTypeDevice, 0};
  cudaMemPool_t pool = nullptr;
  std::uint64_t never = UINT64_MAX;
  CHECK(cudaMemPoolCreate(&pool, &properties));
  CHECK(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &never));
  tally.add(0, [=] { CHECK(cudaMemPoolDestroy(pool)); });
  return pool;
}

inline bool by_pool(Tally& tally, std::size_t bytes, cudaMemPool_t pool) {
  void* block = nullptr;
  if (!tally.passes(cudaMallocFromPoolAsync(&block, bytes, pool, own_stream()))) return false;
  add_async(tally, bytes, block);
  return true;
}

// The graph has no node that frees the block, which therefore outlives the launch.
inline bool launch_once(Tally& tally, cudaGraph_t graph, std::size_t bytes, void* block) {
  cudaGraphExec_t executable = nullptr;
  if (!tally.passes(cudaGraphInstantiate(&executable, graph))) {
    CHECK(cudaGraphDestroy(graph));
    return false;
  }
  const auto destroy = [=] {
    CHECK(cudaGraphExecDestroy(executable));
    CHECK(cudaGraphDestroy(graph));
  };
  if (!tally.passes(cudaGraphLaunch(executable, own_stream()))) {
    destroy();
    return false;
  }
  CHECK(tally.passes(cudaStreamSynchronize(own_stream())));
  tally.add(bytes, [=] {
    CHECK(cudaFree(block));
    destroy();
  });
  return true;
}

inline bool by_captured_graph(Tally& tally, std::size_t bytes) {
  void* block = nullptr;
  cudaGraph_t graph = nullptr;
  CHECK(cudaStreamBeginCapture(own_stream(), cudaStreamCaptureModeThreadLocal));
  const bool captured = tally.passes(cudaMallocAsync(&block, bytes, own_stream()));
  const cudaError_t ended = cudaStreamEndCapture(own_stream(), &graph);
  if (captured) return tally.passes(ended) && launch_once(tally, graph, bytes, block);
  cudaGetLastError();  // a refusal may have invalidated the capture
  if (ended == cudaSuccess) CHECK(cudaGraphDestroy(graph));
  return false;
}

inline bool by_graph_node(Tally& tally, std::size_t bytes) {
  cudaMemAllocNodeParams parameters{};
  parameters.poolProps.allocType = cudaMemAllocationTypePinned;
  parameters.poolProps.location = {cudaMemLocationTypeDevice, 0};
  parameters.bytesize = bytes;
  cudaGraph_t graph = nullptr;
  cudaGraphNode_t node = nullptr;
  CHECK(cudaGraphCreate(&graph, 0));
  if (!tally.passes(cudaGraphAddMemAllocNode(&node, graph, nullptr, 0, &parameters))) {
    CHECK(cudaGraphDestroy(graph));
    return false;
  }
  return launch_once(tally, graph, bytes, parameters.dptr);
}

}  // namespace fill
