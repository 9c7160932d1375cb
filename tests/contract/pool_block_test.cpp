// What the driver says about a stream-ordered block, which calls it refuses, and what the block outlives.
#include "tests/contract/stream_ordered.h"

namespace hbmshim::test {
namespace {

using PoolBlock = WithPool;

void expect_pool_block(CUdeviceptr address, CUdeviceptr base, size_t bytes, CUmemoryPool pool) {
  SCOPED_TRACE(testing::Message() << "byte " << address - base << " of " << bytes);
  const std::pair<int, uint64_t> answers[] = {
      {CU_POINTER_ATTRIBUTE_CONTEXT, 0},
      {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, narrow(CU_MEMORYTYPE_DEVICE)},
      {CU_POINTER_ATTRIBUTE_DEVICE_POINTER, address},
      {CU_POINTER_ATTRIBUTE_BUFFER_ID, ask(CU_POINTER_ATTRIBUTE_BUFFER_ID, base).value},
      {CU_POINTER_ATTRIBUTE_IS_MANAGED, narrow(0)},
      {CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, narrow(0)},
      {CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE, narrow(0)},
      {CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, base},
      {CU_POINTER_ATTRIBUTE_RANGE_SIZE, bytes},
      {CU_POINTER_ATTRIBUTE_MAPPED, narrow(1)},
      {CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES, CU_MEM_HANDLE_TYPE_NONE},
      {CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE, narrow(0)},
      {CU_POINTER_ATTRIBUTE_ACCESS_FLAGS, narrow(CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READWRITE)},
      {CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE, reinterpret_cast<uint64_t>(pool)},
      {CU_POINTER_ATTRIBUTE_IS_HW_DECOMPRESS_CAPABLE, narrow(0)}};
  for (const auto& [attribute, value] : answers) {
    const Answer answer = ask(attribute, address);
    EXPECT_CU(answer.result) << "attribute " << attribute;
    EXPECT_EQ(answer.value, value) << "attribute " << attribute;
  }
  EXPECT_CU_EQ(ask(CU_POINTER_ATTRIBUTE_HOST_POINTER, address).result, CUDA_ERROR_INVALID_VALUE);
  CUdeviceptr found = 0;
  size_t size = 0;
  EXPECT_CU(cuMemGetAddressRange(&found, &size, address));
  EXPECT_EQ(found, base);
  EXPECT_EQ(size, bytes);
}

void expect_no_pool_block(CUdeviceptr address) {
  for (int attribute = 1; attribute <= kLastAttribute; ++attribute)
    EXPECT_CU_EQ(ask(attribute, address).result, CUDA_ERROR_INVALID_VALUE) << "attribute " << attribute;
  CUdeviceptr base = 0;
  size_t bytes = 0;
  EXPECT_CU_EQ(cuMemGetAddressRange(&base, &bytes, address), CUDA_ERROR_NOT_FOUND);
}

TEST_F(PoolBlock, IsKnownAtItsRequestedSizeUntilTheCallThatFreesIt) {
  for (const size_t bytes : {kSmall, kLarge}) {
    const CUdeviceptr block = take(bytes);
    EXPECT_EQ(block % 512, 0);
    expect_pool_block(block, block, bytes, pool_);
    expect_pool_block(block + bytes - 1, block, bytes, pool_);
    expect_no_pool_block(block + bytes);
    EXPECT_CU(kernels().delayed_fill(block, 1, 0, 5, stream_));
    give(block);
    expect_no_pool_block(block);
    EXPECT_CU(cuStreamSynchronize(stream_));
    expect_no_pool_block(block);
  }
}

TEST_F(PoolBlock, CanBeNeitherSharedNorRemapped) {
  const CUdeviceptr block = take(kSmall);
  void* pointer = reinterpret_cast<void*>(block);
  CUipcMemHandle handle{};
  CUmemPoolPtrExportData exported{};
  CUmemGenericAllocationHandle physical = 0;
  CUdeviceptr mapped = 0;
  EXPECT_CU_EQ(cuIpcGetMemHandle(&handle, block), CUDA_ERROR_INVALID_VALUE);
  EXPECT_CU_EQ(cuMemPoolExportPointer(&exported, block), CUDA_ERROR_INVALID_VALUE);
  EXPECT_CU_EQ(cuMemRetainAllocationHandle(&physical, pointer), CUDA_ERROR_INVALID_VALUE);
  EXPECT_CU_EQ(cuMemHostGetDevicePointer(&mapped, pointer, 0), CUDA_ERROR_INVALID_VALUE);
  EXPECT_CU_EQ(cuMemSetAccess(block, kPageBytes, &RawMapping::kAccess, 1), CUDA_ERROR_INVALID_VALUE);
  EXPECT_CU_EQ(cuMemUnmap(block, kPoolStep), CUDA_ERROR_INVALID_VALUE);

  unsigned long long access = 9;
  const unsigned on = 1;
  EXPECT_CU(cuMemGetAccess(&access, &RawMapping::kAccess.location, block));
  EXPECT_EQ(access, CU_MEM_ACCESS_FLAGS_PROT_NONE);
  EXPECT_CU(cuPointerSetAttribute(&on, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, block));
  EXPECT_EQ(ask(CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, block).value, narrow(1));
  give(block);
}

TEST_F(PoolBlock, BadSizesAndPointersAreRefused) {
  CUdeviceptr block = 7;
  EXPECT_CU(cuMemAllocAsync(&block, 0, stream_));
  EXPECT_EQ(block, 0);
  EXPECT_CU_EQ(cuMemAllocAsync(nullptr, 8, stream_), CUDA_ERROR_INVALID_VALUE);
  for (const size_t bytes : {SIZE_MAX, size_t{1} << 60})
    EXPECT_CU_EQ(cuMemAllocAsync(&block, bytes, stream_), CUDA_ERROR_OUT_OF_MEMORY);
  block = 7;
  EXPECT_CU_EQ(cuMemAllocAsync(&block, size_t{1} << 40, stream_), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_EQ(block, 0);
  // Whatever the driver took while it tried must not be missed by later tests.
  CUmemoryPool standard = nullptr;
  EXPECT_CU(cuDeviceGetDefaultMemPool(&standard, 0));
  EXPECT_CU(cuMemPoolTrimTo(standard, 0));

  const CUdeviceptr neighbour = take(kLarge);
  block = take(kSmall);
  EXPECT_CU_EQ(cuMemFreeAsync(block + 512, stream_), CUDA_ERROR_INVALID_VALUE);
  EXPECT_CU_EQ(cuMemFree(block + 512), CUDA_ERROR_INVALID_VALUE);
  give(block);
  EXPECT_CU(cuStreamSynchronize(stream_));
  EXPECT_CU_EQ(cuMemFreeAsync(block, stream_), CUDA_ERROR_INVALID_VALUE);
  EXPECT_CU_EQ(cuMemFree(block), CUDA_ERROR_INVALID_VALUE);
  give(neighbour);
}

TEST_F(PoolBlock, OnlyADefaultStreamNeedsACurrentContext) {
  const CUdeviceptr earlier = take(kLarge);
  CUdeviceptr block = 0;
  CUdeviceptr other = 0;
  size_t bytes = 0;
  EXPECT_CU(cuStreamSynchronize(stream_));
  EXPECT_CU(cuCtxSetCurrent(nullptr));
  EXPECT_CU(cuMemAllocAsync(&block, kSmall, stream_));
  EXPECT_EQ(ask(CU_POINTER_ATTRIBUTE_RANGE_SIZE, block).value, kSmall);
  EXPECT_CU_EQ(ask(CU_POINTER_ATTRIBUTE_DEVICE_POINTER, block).result, CUDA_ERROR_INVALID_CONTEXT);
  EXPECT_CU_EQ(cuMemGetAddressRange(&other, &bytes, block), CUDA_ERROR_INVALID_CONTEXT);
  EXPECT_CU_EQ(cuMemFreeAsync(block, nullptr), CUDA_ERROR_INVALID_CONTEXT);
  give(block);
  EXPECT_CU_EQ(cuMemAllocAsync(&other, kSmall, nullptr), CUDA_ERROR_INVALID_CONTEXT);
  EXPECT_CU(cuMemFree(earlier));
}

TEST_F(PoolBlock, OutlivesItsStreamAndItsPool) {
  CUmemoryPool pool = new_pool();
  CUstream stream = new_stream();
  const CUdeviceptr live = allocate_from(pool, kSmall, stream);
  const CUdeviceptr pending = allocate_from(pool, kLarge, stream);
  EXPECT_CU(kernels().delayed_fill(pending, kSmall / 4, 0x05050505, 10, stream));
  EXPECT_CU(kernels().copy(live, pending, kSmall / 4, stream));
  EXPECT_CU(cuMemFreeAsync(pending, stream));
  EXPECT_CU(cuStreamDestroy(stream));
  EXPECT_CU(cuMemPoolDestroy(pool));
  expect_pool_block(live, live, kSmall, pool);
  EXPECT_CU(cuCtxSynchronize());
  EXPECT_TRUE(holds(live, kSmall, 5));

  // It may get the old one's handle.
  CUmemoryPool successor = new_pool();
  const CUdeviceptr young = allocate_from(successor, kLarge, stream_);
  give(live);
  EXPECT_EQ(figure(successor, CU_MEMPOOL_ATTR_USED_MEM_CURRENT), kLarge);
  give(young);
  EXPECT_CU(cuMemPoolDestroy(successor));
}

TEST_F(PoolBlock, ACaptureCannotFreeIt) {
  const CUdeviceptr block = take(kMiB);
  EXPECT_CU(cuCtxSynchronize());
  for (const auto mode :
       {CU_STREAM_CAPTURE_MODE_GLOBAL, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, CU_STREAM_CAPTURE_MODE_RELAXED}) {
    CUgraph graph = nullptr;
    ASSERT_CU(cuStreamBeginCapture(stream_, mode));
    EXPECT_CU_EQ(cuMemFreeAsync(block, stream_), CUDA_ERROR_INVALID_VALUE);
    ASSERT_CU(cuStreamEndCapture(stream_, &graph));
    EXPECT_CU(cuGraphDestroy(graph));
  }
  give(block);
}

TEST_F(PoolBlock, OnlyARelaxedCaptureToleratesCallsBesideIt) {
  set_threshold(kKeepAll);
  CUdeviceptr block = 0;
  CUdeviceptr other = 0;
  cuuint64_t value = 0;
  const std::function<CUresult()> calls[] = {
      [&] { return cuMemFreeAsync(block, other_stream_); }, [&] { return cuMemFree(block); },
      [&] { return cuMemAllocFromPoolAsync(&other, kMiB, pool_, other_stream_); },
      [&] { return cuMemPoolGetAttribute(pool_, CU_MEMPOOL_ATTR_USED_MEM_CURRENT, &value); },
      [&] { return cuMemPoolTrimTo(pool_, 0); }};
  constexpr ptrdiff_t kFreeingCalls = 2;
  for (const auto mode :
       {CU_STREAM_CAPTURE_MODE_GLOBAL, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, CU_STREAM_CAPTURE_MODE_RELAXED}) {
    const bool relaxed = mode == CU_STREAM_CAPTURE_MODE_RELAXED;
    for (const auto& call : calls) {
      SCOPED_TRACE(testing::Message() << "mode " << mode << ", call " << &call - calls);
      CUgraph graph = nullptr;
      block = take(kMiB);
      EXPECT_CU(cuCtxSynchronize());
      ASSERT_CU(cuStreamBeginCapture(stream_, mode));
      EXPECT_CU_EQ(call(), relaxed ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
      ASSERT_CU_EQ(cuStreamEndCapture(stream_, &graph),
                   relaxed ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
      if (!relaxed || &call - calls >= kFreeingCalls) give(block);
      if (!relaxed) continue;
      EXPECT_CU(cuGraphDestroy(graph));
    }
  }
  EXPECT_CU(cuMemFreeAsync(other, other_stream_));
}

// One test, since each needs a process of its own.
TEST(PoolLifetime, BlocksAndPoolsOutliveAResetAndAStickyErrorReachesThem) {
  if (delegated()) return;
  enter_primary_context();
  CUmemoryPool standard = nullptr;
  CUmemoryPool own = new_pool();
  ASSERT_CU(cuDeviceGetDefaultMemPool(&standard, 0));
  EXPECT_CU(set_figure(standard, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, 77));
  CUstream stream = new_stream();
  const CUdeviceptr first = allocate_from(standard, kSmall, stream);
  const CUdeviceptr second = allocate_from(own, kSmall, stream);
  EXPECT_CU(cuDeviceSetMemPool(0, own));
  EXPECT_CU(cuMemsetD8Async(first, 5, kSmall, stream));
  EXPECT_CU(cuCtxSynchronize());
  EXPECT_CU(cuDevicePrimaryCtxReset(0));

  enter_primary_context();
  EXPECT_TRUE(holds(first, kSmall, 5));
  EXPECT_EQ(ask(CU_POINTER_ATTRIBUTE_RANGE_SIZE, first).value, kSmall);
  CUmemoryPool current = nullptr;
  EXPECT_CU(cuDeviceGetMemPool(&current, 0));
  EXPECT_EQ(current, own);
  EXPECT_EQ(figure(standard, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD), 77);
  EXPECT_EQ(figure(own, CU_MEMPOOL_ATTR_USED_MEM_CURRENT), kSmall);
  EXPECT_EQ(figure(own, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT), kPoolStep);
  EXPECT_CU(cuMemFreeAsync(first, nullptr));
  EXPECT_CU(cuMemFree(second));

  constexpr CUresult kSticky = CUDA_ERROR_ILLEGAL_ADDRESS;
  CUdeviceptr block = allocate_from(own, kSmall, nullptr);
  // A cached block could be handed out without a word with the driver.
  EXPECT_CU(cuMemFreeAsync(allocate_from(own, kSmall, nullptr), nullptr));
  EXPECT_CU(Kernels().illegal_access());
  EXPECT_CU_EQ(cuCtxSynchronize(), kSticky);
  EXPECT_CU_EQ(cuMemFreeAsync(block, nullptr), kSticky);
  EXPECT_CU_EQ(cuMemAllocAsync(&block, kSmall, nullptr), kSticky);
}

}  // namespace
}  // namespace hbmshim::test
