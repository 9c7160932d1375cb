// Sizes, placement, refusals, the amount free, and how a program finds the functions.
#include <dlfcn.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "tests/contract/contract.h"

namespace hbmshim::test {
namespace {

using Allocation = Contract;

double free_mib() {
  size_t free = 0;
  size_t total = 0;
  EXPECT_CU(cuMemGetInfo(&free, &total));
  EXPECT_LE(free, total);
  return static_cast<double>(free) / kMiB;
}

TEST_F(Allocation, BlocksAreAlignedAndApart) {
  std::map<CUdeviceptr, size_t> blocks;
  for (const size_t bytes : {size_t{1}, size_t{511}, size_t{512}, size_t{513}, 64 * kKiB, size_t{300'000},
                             kMiB, kMiB + 1, kPageBytes, kLarge, 65 * kMiB}) {
    for (int copy = 0; copy < 3; ++copy) {
      const CUdeviceptr block = scratch(bytes);
      EXPECT_EQ(block % (bytes > kMiB ? kPageBytes : 512), 0U) << bytes << " bytes";
      EXPECT_TRUE(blocks.emplace(block, bytes).second);
    }
  }
  CUdeviceptr end = 1;
  for (const auto& [block, bytes] : blocks) {
    EXPECT_LE(end, block);
    end = block + bytes;
  }
}

// So the shim must find a graph's memory before the launch, and not after a refusal.
TEST(GraphMemory, IsLostWhenALaunchRunsOutOfIt) {
  if (delegated()) return;
  enter_primary_context();
  CUDA_MEM_ALLOC_NODE_PARAMS request{.poolProps = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                                                   .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}}};
  ASSERT_CU(cuDeviceTotalMem(&request.bytesize, 0));
  request.bytesize -= 32 * kMiB;  // less than a context takes
  CUgraph graph = nullptr;
  CUgraphNode node = nullptr;
  CUgraphExec executable = nullptr;
  ASSERT_CU(cuGraphCreate(&graph, 0));
  ASSERT_CU(cuGraphAddMemAllocNode(&node, graph, nullptr, 0, &request));
  ASSERT_CU(cuGraphInstantiate(&executable, graph, 0));
  EXPECT_CU_EQ(cuGraphLaunch(executable, new_stream()), CUDA_ERROR_OUT_OF_MEMORY);

  EXPECT_CU(cuGraphExecDestroy(executable));
  EXPECT_CU(cuGraphDestroy(graph));
  EXPECT_CU(cuCtxSynchronize());
  EXPECT_CU(cuDeviceGraphMemTrim(0));
  cuuint64_t reserved = 0;
  EXPECT_CU(cuDeviceGetGraphMemAttribute(0, CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT, &reserved));
  EXPECT_GT(reserved, request.bytesize / 2);
}

// Where the second error comes depends on the card. The shim would find memory for the context instead.
TEST(NewContext, HasTwoErrorsForALackOfMemory) {
  if (shim_is_loaded()) GTEST_SKIP();
  if (delegated()) return;
  enter_primary_context();
  CUdeviceptr ballast = 0;
  ASSERT_CU(cuMemAlloc(&ballast, (static_cast<size_t>(free_mib()) - 256) * kMiB));
  const CUmemAllocationProp on_card{.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                    .location = RawMapping::kAccess.location};
  CUcontext context = nullptr;
  for (CUmemGenericAllocationHandle page = 0; free_mib() > 28;) {
    ASSERT_CU(cuMemCreate(&page, kPageBytes, &on_card, 0));
    if (free_mib() > 36) continue;
    const CUresult result = cuCtxCreate(&context, nullptr, 0, 0);
    EXPECT_TRUE(result == CUDA_ERROR_OUT_OF_MEMORY || result == CUDA_ERROR_UNKNOWN) << result;
  }
  ASSERT_CU(cuMemFree(ballast));
  EXPECT_CU(cuCtxCreate(&context, nullptr, 0, 0));
}

TEST_F(Allocation, PitchIsTheWidthRoundedTo512) {
  for (const auto& [width, expected] : {std::pair<size_t, size_t>{1, 512},
                                        {512, 512},
                                        {513, 1024},
                                        {100'000, 100'352},
                                        {kGiB + 1, kGiB + 512}}) {
    for (const unsigned element : {4, 8, 16}) {
      SCOPED_TRACE(testing::Message() << "width " << width << ", element " << element);
      CUdeviceptr block = 0;
      size_t pitch = 0;
      size_t bytes = 0;
      EXPECT_CU(cuMemAllocPitch(&block, &pitch, width, 3, element));
      EXPECT_EQ(pitch, expected);
      EXPECT_CU(cuMemGetAddressRange(nullptr, &bytes, block));
      EXPECT_EQ(bytes, 3 * expected);
      EXPECT_CU(cuMemFree(block));
    }
  }
}

TEST_F(Allocation, BadPitchRequestsAreRefused) {
  struct Request {
    size_t width;
    size_t height;
    unsigned element;
    size_t pitch_left;
  };
  constexpr size_t kTall = size_t{1} << 60;
  for (const Request& request : {Request{0, 3, 4, 0},
                                 {1, 0, 4, 0},
                                 {SIZE_MAX, 3, 4, 0},
                                 {SIZE_MAX, kTall, 4, 0},
                                 {1, kTall, 4, 512},
                                 {100'000, kTall, 4, 100'352},
                                 {100, 2, 0, 0},
                                 {100, 2, 1, 0},
                                 {100, 2, 2, 0},
                                 {100, 2, 3, 0},
                                 {100, 2, 32, 0}}) {
    SCOPED_TRACE(testing::Message() << request.width << " x " << request.height << ", " << request.element);
    CUdeviceptr block = 0;
    size_t pitch = 7;
    EXPECT_CU_EQ(cuMemAllocPitch(&block, &pitch, request.width, request.height, request.element),
                 CUDA_ERROR_INVALID_VALUE);
    EXPECT_EQ(pitch, request.pitch_left);
  }
}

TEST_F(Allocation, BadSizesAreRefusedAndClearThePointer) {
  const CUdeviceptr bystander = scratch(kSmall);
  paint(bystander, kSmall, 1);
  size_t total = 0;
  EXPECT_CU(cuDeviceTotalMem(&total, 0));
  for (const size_t bytes : {size_t{0}, total, 1024 * kGiB, SIZE_MAX}) {
    CUdeviceptr block = 7;
    EXPECT_CU_EQ(cuMemAlloc(&block, bytes), bytes == 0 ? CUDA_ERROR_INVALID_VALUE : CUDA_ERROR_OUT_OF_MEMORY);
    EXPECT_EQ(block, 0U) << bytes << " bytes";
  }
  EXPECT_CU_EQ(cuMemAlloc(nullptr, 1), CUDA_ERROR_INVALID_VALUE);
  paint(scratch(kLarge), kLarge, 2);
  EXPECT_TRUE(holds(bystander, kSmall, 1));
}

TEST_F(Allocation, OnlyTheStartOfALiveBlockCanBeFreed) {
  EXPECT_CU(cuMemFree(0));
  EXPECT_CU_EQ(cuMemFree(kWildAddress), CUDA_ERROR_INVALID_VALUE);
  for (const size_t bytes : {kSmall, kLarge}) {
    const CUdeviceptr block = allocate(bytes);
    paint(block, bytes, 3);
    for (const size_t offset : {size_t{1}, size_t{512}, bytes - 1, bytes}) {
      EXPECT_CU_EQ(cuMemFree(block + offset), CUDA_ERROR_INVALID_VALUE) << offset << " of " << bytes;
    }
    EXPECT_CU_EQ(cuMemFreeHost(reinterpret_cast<void*>(block)), CUDA_ERROR_INVALID_VALUE);
    EXPECT_TRUE(holds(block, bytes, 3));
    EXPECT_CU(cuMemFree(block));
    EXPECT_CU_EQ(cuMemFree(block), CUDA_ERROR_INVALID_VALUE);
    EXPECT_NE(scratch(bytes), scratch(bytes));
  }
}

TEST_F(Allocation, WithoutAContextOnlyFreeingWorks) {
  const CUdeviceptr live = allocate(kSmall);
  EXPECT_CU(cuCtxSetCurrent(nullptr));
  CUdeviceptr block = 0;
  size_t bytes = 0;
  EXPECT_CU_EQ(cuMemAlloc(&block, 1), CUDA_ERROR_INVALID_CONTEXT);
  EXPECT_CU_EQ(cuMemAlloc(&block, 0), CUDA_ERROR_INVALID_CONTEXT);
  EXPECT_CU_EQ(cuMemAllocPitch(&block, &bytes, 100, 2, 4), CUDA_ERROR_INVALID_CONTEXT);
  EXPECT_CU_EQ(cuMemGetInfo(&bytes, &bytes), CUDA_ERROR_INVALID_CONTEXT);
  EXPECT_CU_EQ(cuMemFreeAsync(live, nullptr), CUDA_ERROR_INVALID_CONTEXT);
  EXPECT_CU(cuMemFree(0));
  EXPECT_CU_EQ(cuMemFree(kWildAddress), CUDA_ERROR_INVALID_VALUE);
  EXPECT_CU(cuMemFree(live));
  EXPECT_CU_EQ(cuMemFree(live), CUDA_ERROR_INVALID_VALUE);
}

TEST_F(Allocation, TheAmountFreeFollowsAllocations) {
  constexpr double kToleranceMib = 48;
  scratch(1);
  EXPECT_CU(cuMemGetInfo(nullptr, nullptr));
  const double before = free_mib();

  std::vector<CUdeviceptr> blocks = {allocate(kGiB)};
  EXPECT_NEAR(free_mib(), before - 1024, kToleranceMib);
  for (int i = 0; i < 512; ++i) blocks.push_back(allocate(kMiB / 2));
  EXPECT_NEAR(free_mib(), before - 1280, kToleranceMib);
  for (const CUdeviceptr block : blocks) EXPECT_CU(cuMemFree(block));
  EXPECT_NEAR(free_mib(), before, kToleranceMib);
}

TEST_F(Allocation, CopiesRunThroughAHugeBlock) {
  // The marks straddle every multiple of a page, so also every border between chunks.
  const CUdeviceptr from = scratch(kHuge);
  const CUdeviceptr to = scratch(kHuge);
  constexpr size_t kRows = kHuge / kPageBytes - 1;
  std::vector<uint32_t> marks(kRows * 4);
  std::iota(marks.begin(), marks.end(), 1);
  CUDA_MEMCPY2D copy{};
  copy.srcMemoryType = copy.dstMemoryType = CU_MEMORYTYPE_UNIFIED;
  copy.WidthInBytes = 4 * sizeof marks[0];
  copy.Height = kRows;
  const auto move_marks = [&](CUdeviceptr target, size_t target_pitch, CUdeviceptr source,
                              size_t source_pitch) {
    copy.dstDevice = target;
    copy.dstPitch = target_pitch;
    copy.srcDevice = source;
    copy.srcPitch = source_pitch;
    EXPECT_CU(cuMemcpy2DUnaligned(&copy));
  };
  const CUdeviceptr packed = scratch(kRows * copy.WidthInBytes);
  EXPECT_CU(cuMemcpyHtoD(packed, marks.data(), kRows * copy.WidthInBytes));
  move_marks(from + kPageBytes - 8, kPageBytes, packed, copy.WidthInBytes);
  move_marks(to + kPageBytes - 8, kPageBytes, from + kPageBytes - 8, kPageBytes);
  // The simulator's memory is the host's, so the linear copy takes only a part.
  EXPECT_CU(cuMemsetD8(to, 0, 70 * kMiB));
  EXPECT_CU(cuMemcpyDtoD(to, from, 70 * kMiB));
  EXPECT_CU(cuMemsetD8(packed, 0, kRows * copy.WidthInBytes));
  move_marks(packed, copy.WidthInBytes, to + kPageBytes - 8, kPageBytes);

  std::vector<uint32_t> found(marks.size());
  EXPECT_CU(cuMemcpyDtoH(found.data(), packed, kRows * copy.WidthInBytes));
  EXPECT_TRUE(found == marks);
}

TEST_F(Allocation, TwoDimensionalMemsetsRunThroughAHugeBlock) {
  constexpr size_t kRows = kHuge / kPageBytes - 1;
  const CUdeviceptr first = scratch(kHuge) + kPageBytes - 32;
  EXPECT_CU(cuMemsetD2D32(first, kPageBytes, 0x01010101, 16, kRows));
  EXPECT_CU(cuMemsetD2D16(first + 8, kPageBytes, 0x0202, 24, kRows));
  EXPECT_CU(cuMemsetD2D8(first + 16, kPageBytes, 3, 32, kRows));
  std::vector<uint8_t> expected(64, 1);
  std::fill_n(&expected[8], 48, 2);
  std::fill_n(&expected[16], 32, 3);
  size_t wrong_rows = 0;
  for (size_t row = 0; row < kRows; ++row) {
    std::vector<uint8_t> found(expected.size());
    const CUresult result = cuMemcpyDtoH(found.data(), first + row * kPageBytes, found.size());
    if (result != CUDA_SUCCESS || found != expected) ++wrong_rows;
  }
  EXPECT_EQ(wrong_rows, 0U);
}

TEST_F(Allocation, ThreadsNeverShareABlock) {
  std::vector<std::jthread> threads;
  for (uint8_t mark = 1; mark <= 4; ++mark) {
    threads.emplace_back([mark] {
      EXPECT_CU(cuCtxSetCurrent(primary()));
      for (int round = 0; round < 50 && !HasFailure(); ++round) {
        const CUdeviceptr block = allocate(round % 4 == 0 ? kLarge : kSmall);
        paint(block, kSmall, mark);
        EXPECT_TRUE(holds(block, kSmall, mark));
        EXPECT_CU(cuMemFree(block));
      }
    });
  }
}

TEST_F(Allocation, EveryRouteLeadsToTheSameFunction) {
  struct Function {
    const char* name;
    const char* symbol;
    void* linked;
  };
#define SYMBOL(name) #name
// cuda.h turns a name into its current symbol.
#define FUNCTION(name) \
  Function { #name, SYMBOL(name), reinterpret_cast < void*>(&(name)) }
  void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  ASSERT_NE(library, nullptr);
  for (const Function& function :
       {FUNCTION(cuInit), FUNCTION(cuGetProcAddress), FUNCTION(cuMemAlloc), FUNCTION(cuMemAllocPitch),
        FUNCTION(cuMemFree), FUNCTION(cuMemFreeAsync), FUNCTION(cuMemGetInfo),
        FUNCTION(cuPointerGetAttribute), FUNCTION(cuIpcOpenMemHandle), FUNCTION(cuCtxCreate),
        FUNCTION(cuStreamBeginCapture), FUNCTION(cuLaunchKernel), FUNCTION(cuEventQuery)}) {
    SCOPED_TRACE(function.symbol);
    void* found = nullptr;
    EXPECT_CU(cuGetProcAddress(function.name, &found, 13000, CU_GET_PROC_ADDRESS_DEFAULT, nullptr));
    EXPECT_EQ(found, function.linked);
    EXPECT_EQ(dlsym(library, function.symbol), function.linked);
    EXPECT_EQ(dlsym(RTLD_DEFAULT, function.symbol), function.linked);
  }
#undef FUNCTION
#undef SYMBOL

  void* found = nullptr;
  EXPECT_CU(cuGetProcAddress("cuMemFreeAsync", &found, 13000, CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM,
                             nullptr));
  EXPECT_EQ(found, dlsym(library, "cuMemFreeAsync_ptsz"));
  EXPECT_CU(cuGetProcAddress("cuMemAlloc", &found, 3000, CU_GET_PROC_ADDRESS_DEFAULT, nullptr));
  EXPECT_EQ(found, dlsym(library, "cuMemAlloc"));
  EXPECT_CU_EQ(cuGetProcAddress("cuMemAlloc", &found, 99000, CU_GET_PROC_ADDRESS_DEFAULT, nullptr),
               CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(found, dlsym(library, "cuMemAlloc")) << "a refusal leaves it alone";
  dlclose(library);
}

// cuda.h promises this only of cuMemcpy2DUnaligned, which the shim may turn into the Async form.
TEST_F(Contract, AnAsyncCopyWithinADeviceTakesAnyPitch) {
  const CUdeviceptr from = scratch(kSmall) + 1;
  const CUdeviceptr to = scratch(kSmall) + 3;
  paint(from, 100, 7);
  const CUDA_MEMCPY2D copy{.srcMemoryType = CU_MEMORYTYPE_DEVICE,
                           .srcDevice = from,
                           .srcPitch = 13,
                           .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                           .dstDevice = to,
                           .dstPitch = 5,
                           .WidthInBytes = 5,
                           .Height = 7};
  ASSERT_CU(cuMemcpy2DAsync(&copy, stream_));
  ASSERT_CU(cuStreamSynchronize(stream_));
  EXPECT_TRUE(holds(to, 35, 7));
}

}  // namespace
}  // namespace hbmshim::test
