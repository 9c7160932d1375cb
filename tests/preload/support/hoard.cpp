#include "tests/preload/support/hoard.h"

#include <algorithm>
#include <cmath>

// NOLINTNEXTLINE(readability-identifier-naming): cuda.h declares it only in place of the plain one
extern "C" decltype(cuMemAllocAsync) cuMemAllocAsync_ptsz;

namespace hbmshim::test {

void despite_fault(const std::function<CUresult()>& call, const char* text) {
  const unsigned faults = cudasim_faults_fired();
  const CUresult result = call();
  must(result != CUDA_SUCCESS && cudasim_faults_fired() > faults ? call() : result, text);
}

bool Hoard::take(Route route, size_t bytes) try {
  take_or_throw(route, bytes);
  return true;
} catch (const CallFailed& failure) {
  if (failure.result != CUDA_ERROR_OUT_OF_MEMORY) throw;
  return false;
}

void Hoard::release() {
  for (; !undo_.empty(); undo_.pop_back()) undo_.back()();
  DESPITE_FAULT(cuCtxSynchronize());
  managed_ = 0;
}

Hoard::Reach Hoard::exhaust(Route route) {
  Reach reach;
  unsigned turn = 0;
  const auto next = [&](size_t bytes) {
    auto now = static_cast<Route>(route == kRouteCount ? turn++ % kRouteCount : unsigned{route});
    // Thousands of small blocks take seconds under a sanitizer, so they only fill what large ones leave.
    if ((now == kSmallBlocks || now == kRoundedBlocks) && reach.useful < kGiB + kGiB / 2 && bytes > 16 * kMiB)
      now = kBlocks;
    const bool granted = take(now, bytes);
    if (granted) reach.useful += now == kSmallBlocks ? kMiB : now == kRoundedBlocks ? 2 * kMiB : bytes;
    reach.last = cudasim_process_bytes(0) + managed_;
    reach.most = std::max(reach.most, reach.last);
    return granted;
  };
  for (const size_t bytes : {128 * kMiB, 16 * kMiB, 2 * kMiB}) {
    for (int refusals = 0; refusals < (route == kRouteCount ? kRouteCount : 1);)
      refusals = next(bytes) ? 0 : refusals + 1;
  }
  return reach;
}

void Hoard::take_or_throw(Route route, size_t bytes) {
  CUdeviceptr block = 0;
  size_t pitch = 0;
  switch (route) {
    case kBlocks:
      DESPITE_FAULT(cuMemAlloc(&block, bytes));
      return keep_block(block);
    case kSmallBlocks:
    case kRoundedBlocks:
      DESPITE_FAULT(cuMemAlloc(&block, route == kSmallBlocks ? kMiB : kMiB + 512));
      return keep_block(block);
    case kPitched:
      DESPITE_FAULT(cuMemAllocPitch(&block, &pitch, 520, bytes / 1024, 4));
      return keep_block(block);
    case kManaged:
      DESPITE_FAULT(cuMemAllocManaged(&block, bytes, CU_MEM_ATTACH_GLOBAL));
      managed_ += bytes;
      return keep_block(block);
    case kAsync:
    case kAsyncPerThread:
    case kOwnPool:
      return take_async(route, bytes);
    case kCapturedGraph:
    case kGraphNode:
      return take_by_graph(route, bytes);
    case kPhysical:
      return take_physical(bytes);
    default:
      return take_array(route, bytes);
  }
}

void Hoard::take_async(Route route, size_t bytes) {
  CUdeviceptr block = 0;
  CUstream stream = route == kAsyncPerThread ? CU_STREAM_PER_THREAD : this->stream();
  if (route == kOwnPool && pool_ == nullptr) {
    cuuint64_t keep = UINT64_MAX;
    DESPITE_FAULT(cuMemPoolCreate(&pool_, &kPoolProperties));
    DESPITE_FAULT(cuMemPoolSetAttribute(pool_, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &keep));
  }
  if (route == kAsync) DESPITE_FAULT(cuMemAllocAsync(&block, bytes, stream));
  if (route == kAsyncPerThread) DESPITE_FAULT(cuMemAllocAsync_ptsz(&block, bytes, nullptr));
  if (route == kOwnPool) DESPITE_FAULT(cuMemAllocFromPoolAsync(&block, bytes, pool_, stream));
  undo_.emplace_back([=] { DESPITE_FAULT(cuMemFreeAsync(block, stream)); });
}

void Hoard::take_by_graph(Route route, size_t bytes) {
  CUstream stream = this->stream();
  CUgraph graph = nullptr;
  CUDA_MEM_ALLOC_NODE_PARAMS request{.poolProps = kPoolProperties, .bytesize = bytes};
  if (route == kCapturedGraph) {
    DESPITE_FAULT(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    DESPITE_FAULT(cuMemAllocAsync(&request.dptr, bytes, stream));
    DESPITE_FAULT(cuStreamEndCapture(stream, &graph));
  } else {
    CUgraphNode node = nullptr;
    DESPITE_FAULT(cuGraphCreate(&graph, 0));
    DESPITE_FAULT(cuGraphAddMemAllocNode(&node, graph, nullptr, 0, &request));
  }
  CUgraphExec executable = nullptr;
  DESPITE_FAULT(cuGraphInstantiate(&executable, graph, 0));
  DESPITE_FAULT(cuGraphDestroy(graph));
  undo_.emplace_back([=] { DESPITE_FAULT(cuGraphExecDestroy(executable)); });
  DESPITE_FAULT(cuGraphLaunch(executable, stream));
  keep_block(request.dptr);
}

// No side is a whole number of tiles.
void Hoard::take_array(Route route, size_t bytes) {
  const double elements = static_cast<double>(bytes) / (route == kMipmap ? 16.0 / 3 : 4);
  const size_t side =
      static_cast<size_t>(route == kSolidArray ? std::cbrt(elements) : std::sqrt(elements)) | 1;
  const CUDA_ARRAY_DESCRIPTOR flat{side, side, CU_AD_FORMAT_FLOAT, 1};
  const CUDA_ARRAY3D_DESCRIPTOR shape{side, side, route == kSolidArray ? side : 0, CU_AD_FORMAT_FLOAT, 1};
  if (route == kMipmap) {
    CUmipmappedArray mipmap = nullptr;
    DESPITE_FAULT(cuMipmappedArrayCreate(&mipmap, &shape, 9));
    undo_.emplace_back([=] { DESPITE_FAULT(cuMipmappedArrayDestroy(mipmap)); });
  } else {
    CUarray array = nullptr;
    DESPITE_FAULT(route == kFlatArray ? cuArrayCreate(&array, &flat) : cuArray3DCreate(&array, &shape));
    undo_.emplace_back([=] { DESPITE_FAULT(cuArrayDestroy(array)); });
  }
}

// Only the mapping holds it.
void Hoard::take_physical(size_t bytes) {
  CUmemGenericAllocationHandle handle = 0;
  CUdeviceptr address = 0;
  DESPITE_FAULT(cuMemCreate(&handle, bytes, &kShareable, 0));
  DESPITE_FAULT(cuMemAddressReserve(&address, bytes, 0, 0, 0));
  DESPITE_FAULT(cuMemMap(address, bytes, 0, handle, 0));
  DESPITE_FAULT(cuMemRelease(handle));
  undo_.emplace_back([=] {
    DESPITE_FAULT(cuMemUnmap(address, bytes));
    DESPITE_FAULT(cuMemAddressFree(address, bytes));
  });
}

void Hoard::keep_block(CUdeviceptr block) {
  undo_.emplace_back([=] { DESPITE_FAULT(cuMemFree(block)); });
}

CUstream Hoard::stream() {
  if (stream_ == nullptr) DESPITE_FAULT(cuStreamCreate(&stream_, CU_STREAM_NON_BLOCKING));
  return stream_;
}

}  // namespace hbmshim::test
