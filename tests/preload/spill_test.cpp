// Allocations that host memory backs, wholly or in part.
#include <sys/sysinfo.h>

#include <csignal>

#include "tests/preload/support/c_api.h"
#include "tests/preload/support/quota_test.h"

namespace hbmshim::test {
namespace {

constexpr size_t kSpillRoom = 512 * kMiB;  // the card, or the limit
constexpr size_t kSpillMargin = kSpillRoom / 16;
constexpr size_t kOnCard = kSpillRoom - kSpillMargin - kContext;
constexpr size_t kMixed = kOnCard + 64 * kMiB;

size_t pinned() { return cudasim_live().host_handle_bytes; }
bool on_host(CUdeviceptr address) { return cudasim_is_on_host(address) != 0; }

class Spill : public ShimTest {
 protected:
  void SetUp() override {
    ShimTest::SetUp();
    set({"CUDASIM_DEVICES=512M", "HBMSHIM_SPILL=128M"});
  }
};

class SpillWhenFull : public Spill, public testing::WithParamInterface<Variant> {
 protected:
  void SetUp() override {
    Spill::SetUp();
    start(GetParam().settings);
  }
};

TEST_P(SpillWhenFull, UsesTheCardFirstAndGivesTheHostsPartBack) {
  const CUdeviceptr fits = allocate(kOnCard / 4 / (2 * kMiB) * (2 * kMiB));
  MUST(cuMemFree(fits));
  EXPECT_EQ(pinned() + logged("spill"), 0U);

  const CUdeviceptr block = allocate(kMixed);
  stamp(block, kMixed, 1);
  EXPECT_TRUE(!on_host(block + kOnCard - 1) && on_host(block + kOnCard));
  EXPECT_EQ(pinned(), 64 * kMiB);
  EXPECT_EQ(stats_of().spilled_bytes, 64 * kMiB);
  const CUdeviceptr next = allocate(8 * kMiB);
  EXPECT_TRUE(on_host(next) && has_stamp(block, kMixed, 1));
  EXPECT_EQ(cudasim_card_bytes(0), kSpillRoom - kSpillMargin);
  EXPECT_LE(cudasim_card_peak(0), kSpillRoom);
  EXPECT_EQ(logged("spilling to host memory"), 1U);

  MUST(cuMemFree(block));
  MUST(cuMemFree(next));  // which the keeper may have brought to the card by now
  EXPECT_FALSE(on_host(allocate(kOnCard)));
  EXPECT_TRUE(eventually([] { return pinned() == 0; }));
}

TEST_P(SpillWhenFull, EndsAtTheSettingAndThenUsesTheMargin) {
  const size_t got = allocate_all(2 * kMiB).size() * 2 * kMiB;
  EXPECT_EQ(got, kSpillRoom - kContext + 128 * kMiB);
  EXPECT_EQ(pinned(), 128 * kMiB);
  EXPECT_EQ(logged("HBMSHIM_SPILL has 0 B of 128.0 MiB left"), 1U);
}

TEST_P(SpillWhenFull, LeavesRoomForWhatCannotSpill) {
  while (pinned() == 0) allocate(4 * kMiB);
  CUarray array = nullptr;
  const CUDA_ARRAY_DESCRIPTOR shape{2048, 3072, CU_AD_FORMAT_FLOAT, 1};
  EXPECT_CU(cuArrayCreate(&array, &shape));
}

TEST_P(SpillWhenFull, StreamOrderedAllocationsKeepTheMarginUntilNothingCanSpill) {
  CUstream stream = new_stream();
  CUdeviceptr block = 0;
  while (pinned() == 0) MUST(cuMemAllocAsync(&block, 4 * kMiB, stream));
  EXPECT_EQ(cudasim_card_bytes(0), kSpillRoom - kSpillMargin);

  while (cuMemAllocAsync(&block, 4 * kMiB, stream) == CUDA_SUCCESS) {
    ASSERT_TRUE(pinned() > 124 * kMiB || cudasim_card_bytes(0) == kSpillRoom - kSpillMargin);
  }
  EXPECT_GT(cudasim_card_bytes(0), kSpillRoom - kSpillMargin);
}

// The kernel may be waiting for this very thread, and the freed block could not help anyway.
TEST_P(SpillWhenFull, AHopelessRequestDoesNotWaitForTheGpu) {
  const CUdeviceptr block = allocate(kMixed);
  SpinFlag flag;
  CUstream stream = new_stream();
  MUST(Kernels().spin(flag.address(), stream));
  MUST(cuMemFreeAsync(block, stream));
  for (const size_t bytes : {2 * kSpillRoom, 1000 * kGiB})
    EXPECT_CU_EQ(try_allocate(bytes), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_CU_EQ(cuStreamQuery(stream), CUDA_ERROR_NOT_READY);
  flag.release();
  EXPECT_FALSE(flag.timed_out());
}

// The card and spill add up to it, but a block that spills leaves the margin alone.
TEST_P(SpillWhenFull, ARequestThatNeedsTheMarginAsWellDoesNotWaitForTheGpu) {
  const CUdeviceptr block = allocate(2 * kMiB);
  SpinFlag flag;
  CUstream stream = new_stream();
  MUST(Kernels().spin(flag.address(), stream));
  MUST(cuMemFreeAsync(block, stream));
  EXPECT_CU_EQ(try_allocate(kOnCard + 128 * kMiB + kSpillMargin / 2), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_CU_EQ(cuStreamQuery(stream), CUDA_ERROR_NOT_READY);
  EXPECT_EQ(logged("has not ended"), 0U);
  flag.release();
  EXPECT_FALSE(flag.timed_out());
}

INSTANTIATE_TEST_SUITE_P(
    , SpillWhenFull,
    testing::Values(Variant{"Card", {"HBMSHIM_POOL=auto"}},
                    Variant{"Limit", {"CUDASIM_DEVICES=2G", "HBMSHIM_LIMIT=512M", "HBMSHIM_POOL=auto"}},
                    Variant{"Ordered", {"HBMSHIM_FREE=ordered"}}, Variant{"NoPool", {"HBMSHIM_POOL=off"}}),
    kByName);

TEST_F(Spill, BacksABlockLargerThanTheCard) {
  start({"HBMSHIM_SPILL=256M"});
  const size_t bytes = kSpillRoom + 2 * kMiB + 4;
  const CUdeviceptr block = allocate(bytes);
  stamp(block, bytes, 1);
  EXPECT_TRUE(has_stamp(block, bytes, 1));
  MUST(cuMemFree(block));
  EXPECT_EQ(mapped_bytes(), 0U);
  EXPECT_CU_EQ(cuMemFree(block), CUDA_ERROR_INVALID_VALUE);
}

TEST_F(Spill, ABlockAcrossTheBorderBehavesAsAnyOther) {
  CUcontext context = start();
  const CUdeviceptr pooled = allocate(2 * kMiB);
  const CUdeviceptr block = allocate(kMixed);
  const CUdeviceptr border = block + kOnCard - 2 * kMiB;
  ASSERT_TRUE(!on_host(border - 1) && on_host(border));
  MUST(cuMemsetD32(border - 8, 5, 4));
  MUST(Kernels().add(border - 8, border - 8, 4, 2));
  MUST(cuMemcpyDtoD(pooled, border - 8, 16));
  EXPECT_EQ(read_word(pooled) + read_word(pooled + 12), 14U);

  CUdeviceptr base = 0;
  size_t bytes = 0;
  CUcontext owner = nullptr;
  unsigned type = 0;
  int rdma = -1;
  MUST(cuMemGetAddressRange(&base, &bytes, border));
  MUST(cuPointerGetAttribute(&owner, CU_POINTER_ATTRIBUTE_CONTEXT, border));
  MUST(cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, border));
  MUST(cuPointerGetAttribute(&rdma, CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE, block));
  EXPECT_TRUE(base == block && bytes == kMixed && owner == context);
  EXPECT_TRUE(type == CU_MEMORYTYPE_DEVICE && rdma == 0);

  // Each is the first block of its pool.
  unsigned long long ids[2] = {};
  MUST(cuPointerGetAttribute(&ids[0], CU_POINTER_ATTRIBUTE_BUFFER_ID, pooled));
  MUST(cuPointerGetAttribute(&ids[1], CU_POINTER_ATTRIBUTE_BUFFER_ID, border));
  EXPECT_NE(ids[0], ids[1]);
}

TEST_F(Spill, SmallBlocksShareAChunk) {
  start();
  allocate(kOnCard);
  std::vector<CUdeviceptr> blocks(100);
  for (CUdeviceptr& block : blocks) block = allocate(1000);
  EXPECT_EQ(pinned(), 2 * kMiB);
  for (const CUdeviceptr block : blocks) MUST(cuMemFree(block));
  EXPECT_TRUE(eventually([] { return pinned() == 0; }));
}

TEST_F(Spill, ARequestThatCannotFitCostsNothing) {
  start({"HBMSHIM_POOL=256M"});
  allocate(1);
  const size_t mapped = settled_pool();
  cudasim_reset();
  for (const size_t bytes : {kOnCard + 130 * kMiB, size_t{1} << 50, SIZE_MAX})
    EXPECT_CU_EQ(try_allocate(bytes), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_EQ(cudasim_calls("cuMemCreate"), 0U);
  EXPECT_EQ(mapped_bytes(), mapped);
}

TEST_F(Spill, NeverTakesMoreThanTheHostHas) {
  start({"HBMSHIM_SPILL=1000T"});
  allocate(1);
  struct sysinfo machine {};
  ASSERT_EQ(sysinfo(&machine), 0);
  cudasim_reset();
  EXPECT_CU_EQ(try_allocate(machine.totalram * machine.mem_unit + kOnCard - 64 * kMiB),
               CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_EQ(cudasim_calls("cuMemCreate"), 0U);
  EXPECT_EQ(logged("the host can spare"), 1U);
}

TEST_F(Spill, AFailureHalfwayLeaksNothing) {
  start();
  allocate(kOnCard);
  for (const char* function : {"cuMemCreate", "cuMemMap", "cuMemSetAccess"}) {
    cudasim_fail_from(function, 5, CUDA_ERROR_OUT_OF_MEMORY);
    EXPECT_CU_EQ(try_allocate(64 * kMiB), CUDA_ERROR_OUT_OF_MEMORY) << function;
    EXPECT_EQ(pinned() + stats_of().spilled_bytes, 0U) << function;
    cudasim_reset();
  }
  EXPECT_CU(try_allocate(128 * kMiB));
}

TEST_F(Spill, ADriverWithoutHostMemoryIsNamedAndKeepsNoMargin) {
  start({"CUDASIM_NO_HOST_VMM=1"});
  EXPECT_EQ(allocate_all(2 * kMiB).size() * 2 * kMiB, kSpillRoom - kContext);
  EXPECT_EQ(logged("HBMSHIM_SPILL has no effect on device 0: its driver has no host-located"), 1U);
}

TEST_F(Spill, GoesToTheNearestNode) {
  start({"CUDASIM_ATTRIBUTES=134=1"});  // which is then the only one that the simulator accepts
  EXPECT_TRUE(on_host(allocate(kMixed) + kOnCard));
  EXPECT_EQ(logged("any node"), 0U);
}

TEST_F(Spill, GoesToAnyNodeWhereNoneCanBeNamed) {
  start({"CUDASIM_NO_NUMA=1"});
  EXPECT_TRUE(on_host(allocate(kMixed) + kOnCard));
  EXPECT_EQ(logged("spilled blocks may lie on any node"), 1U);
}

TEST_F(Spill, WaitsForSpilledBlocksThatWereFreedWithoutWaiting) {
  start({"HBMSHIM_FREE=ordered", "CUDASIM_QUERY_PROGRESS=50"});
  allocate(kOnCard);
  const Kernels kernels;
  for (uint32_t round = 0; round < 4; ++round) {
    const CUdeviceptr block = allocate(100 * kMiB);
    MUST(kernels.fill(block, 1, round));
    MUST(cuMemFree(block));
  }
  EXPECT_CU(cuCtxSynchronize());  // a kernel would fault on a chunk that went too early
}

TEST_F(Spill, BacksStreamOrderedAllocationsThatThePoolServes) {
  start({"CUDASIM_DEVICES=2G", "HBMSHIM_LIMIT=512M"});
  CUstream stream = new_stream();
  CUdeviceptr small = 0;
  CUdeviceptr block = 0;
  MUST(cuMemAllocAsync(&small, kMiB, stream));
  MUST(cuMemAllocAsync(&block, kMixed, stream));
  EXPECT_TRUE(in_pool(small) && !on_host(small) && on_host(block + kMixed - 1));
  for (const CUdeviceptr each : {small, block}) MUST(cuMemFreeAsync(each, stream));
  EXPECT_CU(cuStreamSynchronize(stream));
  EXPECT_TRUE(eventually([] { return mapped_bytes() == 0; }));
}

TEST_F(Spill, BacksStreamOrderedAllocationsOfTheDriversDefaultPool) {
  start({"CUDASIM_DEVICES=2G", "HBMSHIM_LIMIT=512M", "HBMSHIM_ASYNC=driver"});
  CUstream stream = new_stream();
  CUdeviceptr small = 0;
  CUdeviceptr block = 0;
  MUST(cuMemAllocAsync(&small, kMiB, stream));
  MUST(cuMemAllocAsync(&block, kMixed, stream));
  EXPECT_TRUE(!in_pool(small) && on_host(block + kMixed - 1));
  MUST(Kernels().fill(block + kMixed - 4, 1, 7, stream));
  MUST(cuMemFreeAsync(block, stream));
  EXPECT_CU(cuStreamSynchronize(stream));
  EXPECT_TRUE(eventually([] { return mapped_bytes() == 0; }));
}

TEST_F(Spill, DoesNotWaitForTheGpuWhileThereIsRoomToSpill) {
  start({"HBMSHIM_SPILL=2G", "CUDASIM_QUERY_PROGRESS=0"});
  CUstream stream = new_stream();
  const CUdeviceptr first = allocate(kMixed);
  MUST(cuMemsetD8Async(first, 1, 16, stream));
  MUST(cuMemFreeAsync(first, stream));
  CUdeviceptr second = 0;
  EXPECT_CU(cuMemAllocAsync(&second, kMixed, stream));
  EXPECT_CU_EQ(cuStreamQuery(stream), CUDA_ERROR_NOT_READY);
}

TEST_F(Spill, WorksDuringACapture) {
  start();
  CUstream stream = new_stream();
  CUgraph graph = nullptr;
  MUST(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED));
  const CUdeviceptr block = allocate(kMixed);
  EXPECT_TRUE(on_host(block + kOnCard));
  MUST(cuMemFree(block));
  EXPECT_CU(cuStreamEndCapture(stream, &graph));
}

TEST_F(Spill, ReusedSpilledMemoryIsClearedOnRequest) {
  start({"HBMSHIM_ZERO=1"});
  allocate(kOnCard);
  allocate(1000);  // keeps the chunk
  const CUdeviceptr block = allocate(1000);
  write_word(block, 1);
  MUST(cuMemFree(block));
  ASSERT_EQ(allocate(1000), block);
  EXPECT_EQ(read_word(block), 0U);
}

TEST_F(Spill, CrossesIpcAndReachesPeers) {
  CUcontext owner = start({"CUDASIM_DEVICES=512M,512M"});
  allocate(kOnCard - 4 * kMiB);
  const CUdeviceptr block = allocate(8 * kMiB);
  ASSERT_TRUE(!on_host(block) && on_host(block + 4 * kMiB));
  stamp(block, 8 * kMiB, 1);

  Puppet importer;
  importer.run("start", {1});
  EXPECT_EQ(importer.run("has_stamp", {importer.run("open", export_block(block)), 8 * kMiB, 1}), 1U);

  use_device(1);
  MUST(cuCtxEnablePeerAccess(owner, 0));
  MUST(Kernels().fill(block + 4 * kMiB - 4, 2, 9));
  EXPECT_CU(cuCtxSynchronize());
  EXPECT_EQ(read_word(block + 4 * kMiB), 9U);
}

// Pinning many GiB takes longer than an importer waits.
TEST_F(Spill, AnImporterIsServedWhileAnotherBlockIsSpilling) {
  start({"CUDASIM_DEVICES=512M,512M"});
  allocate(kOnCard);
  const CUdeviceptr block = allocate(8 * kMiB);
  ASSERT_TRUE(on_host(block));
  stamp(block, 8 * kMiB, 1);
  const Puppet::Numbers handle = export_block(block);
  Puppet importer;
  importer.run("start", {1});

  cudasim_block("cuMemCreate");
  auto spills = on_thread([] { EXPECT_TRUE(on_host(allocate(32 * kMiB))); });
  EXPECT_TRUE(cudasim_wait_until_blocked("cuMemCreate", 20'000));
  const CUresult opened = importer.attempt("open", handle);
  cudasim_unblock("cuMemCreate");
  spills.get();
  ASSERT_CU(opened);
  EXPECT_EQ(importer.run("has_stamp", {importer.reply().at(0), 8 * kMiB, 1}), 1U);
}

TEST_F(Spill, DevicesShareTheSettingAndAResetReturnsIt) {
  start({"CUDASIM_DEVICES=512M,512M"});
  allocate(kOnCard + 100 * kMiB);
  use_device(1);
  EXPECT_CU_EQ(try_allocate(kOnCard + 100 * kMiB), CUDA_ERROR_OUT_OF_MEMORY);
  MUST(cuDevicePrimaryCtxReset(0));
  EXPECT_EQ(pinned(), 0U);
  EXPECT_CU(try_allocate(kOnCard + 100 * kMiB));
}

TEST_F(Spill, TakesTheGroupsIdleMemoryFirst) {
  set({"CUDASIM_DEVICES=2G", "HBMSHIM_LIMIT=512M", "HBMSHIM_GROUP=team", "HBMSHIM_SPILL=256M"});
  Puppet idler({"HBMSHIM_POOL=256M"});
  idler.run("start");
  idler.run("free", {idler.run("allocate", {256 * kMiB})});
  start();
  allocate(kSpillRoom + 2 * kMiB);
  EXPECT_EQ(pinned(), 2 * kContext + kSpillMargin + 2 * kMiB);
}

TEST_F(Spill, UsesMappedSpillSpaceWithoutAskingAStoppedNeighbour) {
  // The first spill comes before the neighbour does, so that no rest from asking follows it.
  start({"HBMSHIM_MOVE=0"});  // or the spilled chunk would come back to the card
  const CUdeviceptr filler = allocate(kOnCard);
  allocate(1000);
  MUST(cuMemFree(filler));
  Puppet neighbour({"HBMSHIM_POOL=4M"});
  neighbour.run("start");
  neighbour.run("free", {neighbour.run("allocate", {4 * kMiB})});
  allocate(kOnCard - kContext - 4 * kMiB);
  ASSERT_EQ(pinned(), 2 * kMiB);
  neighbour.stop();

  // A request stays open for as long as the neighbour is stopped, up to timeouts::kNeighbours.
  meeting::Neighbours listener(path("run"), {kFirstCard, kGiB});
  const auto asks = [&](size_t bytes) {
    auto allocates = on_thread([&] { EXPECT_TRUE(on_host(allocate(bytes) + bytes - 1)); });
    bool asked = false;
    EXPECT_TRUE(eventually([&] {
      return (asked = !listener.open_requests(meeting::Offer::kIdleChunks).ids.empty()) || is_done(allocates);
    }));
    if (asked) neighbour.signal(SIGCONT);
    allocates.get();
    return asked;
  };
  EXPECT_FALSE(asks(1000));
  EXPECT_TRUE(asks(8 * kMiB));
}

TEST_F(Spill, ShowsInStatusAndMetricsAndIsNoRefusal) {
  start({"CUDASIM_DEVICES=2G", "HBMSHIM_LIMIT=512M"});
  const CUdeviceptr block = allocate(kMixed);
  const auto status_has = [](const std::string& text) {
    return output_of({COMMAND, "status", "--json"}, {kWithoutShim}).find(text) != std::string::npos;
  };
  EXPECT_TRUE(status_has("\"spilled_bytes\": 67108864") && status_has("\"refusals\": 0"));
  EXPECT_TRUE(status_has("\"charge_bytes\": " + std::to_string(kSpillRoom - kSpillMargin)));
  const auto metrics = lines_of(output_of({COMMAND, "metrics"}, {kWithoutShim}));
  EXPECT_TRUE(std::ranges::any_of(metrics, [](const std::string& line) {
    return line.starts_with("hbmshim_process_spilled_bytes{") && line.ends_with(" 67108864");
  }));
  MUST(cuMemFree(block));
  EXPECT_TRUE(status_has("\"spilled_bytes\": 0"));
}

TEST_F(Spill, ThreadsKeepTheirContentsAndTheCounts) {
  start({"CUDASIM_DEVICES=96M", "HBMSHIM_SPILL=256M"});
  std::vector<std::future<void>> threads;
  for (uint32_t seed = 1; seed <= 4; ++seed) {
    threads.push_back(on_thread([seed] {
      for (uint32_t round = 0; round < 12; ++round) {
        const size_t bytes = round % 3 == 0 ? 4000 * seed : (seed + round) * 2 * kMiB;
        const CUdeviceptr block = allocate(bytes);
        stamp(block, bytes, seed);
        EXPECT_TRUE(has_stamp(block, bytes, seed));
        MUST(cuMemFree(block));
      }
    }));
  }
  for (auto& thread : threads) thread.get();
  EXPECT_EQ(logged("spilling to host memory"), 1U);
  EXPECT_TRUE(eventually([] { return pinned() + stats_of().spilled_bytes == 0; }));
  EXPECT_CU(try_allocate(256 * kMiB));
}

}  // namespace
}  // namespace hbmshim::test
