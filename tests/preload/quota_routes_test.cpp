// What one process is charged, route by route.
#include <sched.h>
#include <unistd.h>

#include "tests/preload/support/quota_test.h"

namespace hbmshim::test {
namespace {

const Variant kNvmlKinds[] = {{"Normal", {}},
                              {"OtherNamespace", {"CUDASIM_NVML_PID_OFFSET=1"}},
                              {"NoFigures", {"CUDASIM_NVML_NO_FIGURES=1"}},
                              {"Missing", {}}};

class QuotaWithNvml : public QuotaWith<Variant> {
 protected:
  // One process takes all routes, so each also shows that the one before has left no charge behind.
  void exhaust_every_route(const std::string& pool) {
    set(GetParam().settings);
    if (GetParam().name == std::string("Missing")) set({hiding("libnvidia-ml.so.1")});
    Puppet job({"HBMSHIM_POOL=" + pool});
    job.run("start");
    for (uint64_t route = 0; route <= kRouteCount; ++route) {
      SCOPED_TRACE(route < kRouteCount ? kRouteNames.at(route) : "all at once");
      EXPECT_TRUE(is_at_limit(job.run("exhaust", {route})));
      EXPECT_TRUE(is_at_limit(job.reply().at(1))) << "at the most";
      EXPECT_GT(job.reply().at(2), kLimit * 3 / 4) << "the program got little of it";
      job.run("release");
    }
    EXPECT_TRUE(is_at_limit(fill(job)));
  }
};

TEST_P(QuotaWithNvml, EveryRouteStopsAtTheLimitWithThePoolMappedAhead) { exhaust_every_route("auto"); }
TEST_P(QuotaWithNvml, EveryRouteStopsAtTheLimitWithThePoolGrowing) { exhaust_every_route("grow"); }
TEST_P(QuotaWithNvml, EveryRouteStopsAtTheLimitWithThePoolOff) { exhaust_every_route("off"); }

INSTANTIATE_TEST_SUITE_P(, QuotaWithNvml, testing::ValuesIn(kNvmlKinds), kByName);

using QuotaOverhead = QuotaWith<Variant>;

TEST_P(QuotaOverhead, OverheadThatOvershootsTakesIdleChunksBackAndEndsAllocation) {
  set(GetParam().settings);
  start({"HBMSHIM_POOL=100%"});
  const CUdeviceptr block = allocate(1200 * kMiB);
  ASSERT_TRUE(eventually([] { return cudasim_process_bytes(0) > kLimit * 9 / 10; }));

  // It stands for what a call takes unannounced, as a large module does.
  const auto set_unseen = reinterpret_cast<decltype(&cuCtxSetLimit)>(driver_symbol("cuCtxSetLimit"));
  cudasim_block("cuModuleLoadData");
  auto loading = on_thread([] { MUST(Kernels().status()); });
  ASSERT_TRUE(cudasim_wait_until_blocked("cuModuleLoadData", 20'000));
  EXPECT_CU(set_unseen(CU_LIMIT_STACK_SIZE, 33 * kKiB));
  cudasim_unblock("cuModuleLoadData");
  loading.get();
  EXPECT_TRUE(eventually([] { return mapped_bytes() < 1300 * kMiB; }));
  EXPECT_CU_EQ(try_allocate(128 * kMiB), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_FALSE(Hoard().take(kPhysical, 2 * kMiB));

  ASSERT_CU(cuMemFree(block));
  EXPECT_TRUE(eventually([] { return cudasim_process_bytes(0) <= kLimit; }));
  EXPECT_TRUE(is_at_limit(Hoard().exhaust(kBlocks).last));
}

TEST_P(QuotaOverhead, FollowsModulesStacksAndContexts) {
  set(GetParam().settings);
  start({"HBMSHIM_POOL=off"});
  ASSERT_TRUE(settles_at(kContext));
  CUmodule module = nullptr;
  ASSERT_CU(cuModuleLoadData(&module, "any image"));
  ASSERT_CU(cuCtxSetLimit(CU_LIMIT_STACK_SIZE, 9 * kKiB));
  ASSERT_TRUE(settles_at(kContext + 258 * kMiB));
  ASSERT_CU(cuModuleUnload(module));
  ASSERT_CU(cuCtxSetLimit(CU_LIMIT_STACK_SIZE, 1024));
  ASSERT_TRUE(settles_at(kContext));

  CUcontext second = nullptr;
  ASSERT_CU(cuCtxCreate(&second, nullptr, 0, 0));
  ASSERT_TRUE(settles_at(2 * kContext));
  ASSERT_TRUE(is_at_limit(Hoard().exhaust(kBlocks).last));
  CUcontext third = nullptr;
  EXPECT_CU_EQ(cuCtxCreate(&third, nullptr, 0, 0), CUDA_ERROR_OUT_OF_MEMORY);
  // The keeper looks after the driver has freed the context's blocks, and before the account has.
  cudasim_block("cuPointerGetAttribute");
  auto ends = on_thread([&] { MUST(cuCtxDestroy(second)); });
  EXPECT_TRUE(cudasim_wait_until_blocked("cuPointerGetAttribute", 20'000));
  std::this_thread::sleep_for(std::chrono::milliseconds(100));
  cudasim_unblock("cuPointerGetAttribute");
  ends.get();
  EXPECT_TRUE(settles_at(kContext));
}

// Libraries look a kernel up for every launch, and a measurement costs many launches.
TEST_P(QuotaOverhead, IsNotMeasuredAgainForALookupThatWasMadeBefore) {
  set(GetParam().settings);
  start({"HBMSHIM_POOL=off"});
  Hoard hoard;
  ASSERT_TRUE(hoard.take(kAsync, 2 * kMiB));  // each measurement now asks about its pool
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  ASSERT_CU(cuModuleLoadData(&module, "any image"));
  const auto measurements = [] { return cudasim_calls("cuMemPoolGetAttribute"); };
  const auto before = measurements();
  ASSERT_CU(cuModuleGetFunction(&function, module, "spin"));
  EXPECT_GT(measurements(), before);
  for (int i = 0; i < 2000; ++i) ASSERT_CU(cuModuleGetFunction(&function, module, "spin"));
  EXPECT_LT(measurements() - before, 2000);
}

INSTANTIATE_TEST_SUITE_P(, QuotaOverhead, testing::ValuesIn(kNvmlKinds, kNvmlKinds + 3), kByName);

// Registering a context takes the loader's lock, which a second thread may hold while it retains the same.
TEST_F(Quota, RegisteringThePrimaryContextHoldsUpNoOtherRetain) {
  MUST(cuInit(0));
  cudasim_reset();
  cudasim_block("cuMemAlloc");  // for the witness
  auto first = on_thread([] { use_device(0); });
  EXPECT_TRUE(cudasim_wait_until_blocked("cuMemAlloc", 20'000));
  EXPECT_EQ(cudasim_calls("cuDevicePrimaryCtxRetain"), 1U);
  auto second = on_thread([] { use_device(0); });
  EXPECT_TRUE(eventually([] { return cudasim_calls("cuDevicePrimaryCtxRetain") == 2; }));
  cudasim_unblock("cuMemAlloc");
  first.get();
  second.get();
  EXPECT_TRUE(settles_at(kContext));
}

TEST_F(Quota, AnEstimateDoesNotChargeANeighboursMemoryForGood) {
  Puppet neighbour({kWithoutShim});
  neighbour.run("start");
  neighbour.run("allocate", {3 * kGiB});
  start({"HBMSHIM_POOL=off", "CUDASIM_NVML_NO_FIGURES=1"});
  EXPECT_EQ(reported_free(), kLimit - kContext);

  cudasim_block("cuModuleLoadData");
  auto load = on_thread([] { MUST(Kernels().status()); });
  EXPECT_TRUE(cudasim_wait_until_blocked("cuModuleLoadData", 20'000));
  const uint64_t block = neighbour.run("allocate", {kGiB});
  cudasim_unblock("cuModuleLoadData");
  load.get();
  neighbour.run("free", {block});
  EXPECT_TRUE(eventually([&] { return charged() <= kContext + 32 * kMiB; })) << charged();
  EXPECT_TRUE(is_at_limit(Hoard().exhaust(kBlocks).last));
}

TEST_F(Quota, AnEstimateIncludesWhatWasTakenBesideAnOpenCharge) {
  start({"HBMSHIM_POOL=off", "CUDASIM_NVML_NO_FIGURES=1"});
  Hoard hoard;
  ASSERT_TRUE(hoard.take(kFlatArray, 2 * kMiB));  // for a recent reading
  cudasim_block("cuMemCreate");
  auto other = on_thread([] { EXPECT_TRUE(Hoard().take(kPhysical, 2 * kMiB)); });
  ASSERT_TRUE(cudasim_wait_until_blocked("cuMemCreate", 20'000));
  const uint64_t before = cudasim_process_bytes(0);
  EXPECT_TRUE(hoard.take(kSolidArray, 256 * kMiB));
  EXPECT_GT(cudasim_process_bytes(0) - before, 264 * kMiB) << "tiling adds too little to show anything";
  cudasim_unblock("cuMemCreate");
  other.get();
  EXPECT_TRUE(eventually([&] { return charged() == cudasim_process_bytes(0); })) << charged();
}

TEST_F(Quota, ThreadsOnDifferentRoutesStopAtTheLimitTogether) {
  start({"HBMSHIM_POOL=auto"});
  std::vector<std::future<void>> threads;
  for (const Route route : {kBlocks, kAsync, kAsyncPerThread, kGraphNode, kSolidArray, kPhysical}) {
    threads.push_back(on_thread([route] {
      for (Hoard hoard; hoard.take(route, 6 * kMiB);) sched_yield();
    }));
  }
  for (auto& thread : threads) thread.get();
  EXPECT_TRUE(is_at_limit(Hoard().exhaust(kBlocks).last));
  EXPECT_TRUE(eventually([&] { return charged() == cudasim_process_bytes(0); }));
}

TEST_F(Quota, RoomComesBackAfterAReset) {
  start();
  Hoard hoard;
  for (const Route route : {kBlocks, kManaged, kFlatArray, kMipmap})
    ASSERT_TRUE(hoard.take(route, 256 * kMiB));
  ASSERT_CU(cuDevicePrimaryCtxReset(0));
  EXPECT_TRUE(settles_at(0));
  use_device(0);
  EXPECT_TRUE(is_at_limit(Hoard().exhaust(kBlocks).last));
}

TEST_F(Quota, TwoThreadsDoNotCountOnTheSameSpareBytesOfAPool) {
  start({"HBMSHIM_POOL=off"});
  CUstream stream = new_stream();
  CUdeviceptr first = 0;
  ASSERT_CU(cuMemAllocAsync(&first, 2 * kMiB, stream));  // leaves 30 MiB spare
  ASSERT_TRUE(is_at_limit(Hoard().exhaust(kBlocks).last));
  const auto take = [stream] {
    CUdeviceptr block = 0;
    return cuMemAllocAsync(&block, 20 * kMiB, stream);
  };

  cudasim_block("cuMemAllocAsync");
  auto one = on_thread([&] { EXPECT_CU(take()); });
  ASSERT_TRUE(cudasim_wait_until_blocked("cuMemAllocAsync", 20'000));
  const auto calls = cudasim_calls("cuMemAllocAsync");
  auto other = on_thread([&] { EXPECT_CU_EQ(take(), CUDA_ERROR_OUT_OF_MEMORY); });
  EXPECT_TRUE(eventually([&] { return is_done(other) || cudasim_calls("cuMemAllocAsync") > calls; }));
  cudasim_unblock("cuMemAllocAsync");
  one.get();
  other.get();
  EXPECT_LE(cudasim_card_peak(0), kLimit);
}

// The limit is used up, and the default pool has 32 MiB to spare, in pieces.
class QuotaInPieces : public Quota {
 protected:
  void fill_up(const Settings& settings = {}) {
    set(settings);
    start({"HBMSHIM_POOL=off"});
    stream_ = new_stream();
    std::vector<CUdeviceptr> small(64);
    for (CUdeviceptr& block : small) MUST(cuMemAllocAsync(&block, kMiB, stream_));
    for (size_t i = 0; i < small.size(); i += 2) MUST(cuMemFreeAsync(small[i], stream_));
    MUST(cuStreamSynchronize(stream_));
    ASSERT_TRUE(is_at_limit(Hoard().exhaust(kBlocks).last));
  }

  [[nodiscard]] CUresult take(size_t bytes) const {
    CUdeviceptr block = 0;
    return cuMemAllocAsync(&block, bytes, stream_);
  }

  CUstream stream_ = nullptr;
};

TEST_F(QuotaInPieces, WhatCannotBeUndoneYetDoesNotAddUp) {
  fill_up({"CUDASIM_QUERY_PROGRESS=0"});
  EXPECT_CU_EQ(take(32 * kMiB), CUDA_ERROR_OUT_OF_MEMORY);
  const auto calls = cudasim_calls("cuMemAllocAsync");
  for (const size_t bytes : {64 * kMiB, 96 * kMiB, kMiB}) EXPECT_CU_EQ(take(bytes), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_EQ(cudasim_calls("cuMemAllocAsync"), calls);
  EXPECT_LE(cudasim_card_peak(0), kLimit + 32 * kMiB);

  ASSERT_CU(cuStreamSynchronize(stream_));
  EXPECT_CU(take(kMiB));
  EXPECT_LE(cudasim_card_bytes(0), kLimit);
}

TEST_F(QuotaInPieces, WhatAnUndoFreesIsNotGivenToAnotherThread) {
  fill_up();
  cudasim_block("cuStreamQuery");  // between the undo's free and its trim
  auto one = on_thread([&] { EXPECT_CU_EQ(take(32 * kMiB), CUDA_ERROR_OUT_OF_MEMORY); });
  ASSERT_TRUE(cudasim_wait_until_blocked("cuStreamQuery", 20'000));
  const auto frees = cudasim_calls("cuMemFreeAsync");
  auto other = on_thread([&] { EXPECT_CU_EQ(take(16 * kMiB), CUDA_ERROR_OUT_OF_MEMORY); });
  EXPECT_TRUE(eventually([&] { return is_done(other) || cudasim_calls("cuMemFreeAsync") > frees; }));
  cudasim_unblock("cuStreamQuery");
  one.get();
  other.get();
  EXPECT_LE(cudasim_card_bytes(0), kLimit);
  EXPECT_CU(take(kMiB)) << "the pieces are paid for";
}

// Runs `work` while another thread is held in the driver's `function`, which `call` reaches.
void beside_blocked(const char* function, const std::function<void()>& call,
                    const std::function<void()>& work) {
  cudasim_block(function);
  auto thread = on_thread(call);
  EXPECT_TRUE(cudasim_wait_until_blocked(function, 20'000));
  std::this_thread::sleep_for(std::chrono::milliseconds(2));  // the last reading goes stale
  work();
  cudasim_unblock(function);
  thread.get();
}

void take_managed_block() { allocate_managed(kMiB); }

// Overhead cannot be measured while another thread is taking memory.
TEST_F(Quota, AClaimWaitsForOverheadToBeMeasured) {
  using namespace std::chrono_literals;
  start({"HBMSHIM_POOL=off"});
  allocate(1600 * kMiB);
  std::future<void> claim;
  beside_blocked("cuMemAllocManaged", take_managed_block, [&] {
    MUST(cuCtxSetLimit(CU_LIMIT_STACK_SIZE, 9 * kKiB));  // takes 256 MiB
    claim = on_thread([] {
      const auto began = std::chrono::steady_clock::now();
      const CUresult result = try_allocate(200 * kMiB);
      EXPECT_TRUE(result == CUDA_ERROR_OUT_OF_MEMORY || std::chrono::steady_clock::now() - began >= 50ms);
    });
    claim.wait_for(10ms);
  });
  claim.get();
}

TEST_F(Quota, AClaimDoesNotWaitForGoodForAnotherThreadsCall) {
  start({"HBMSHIM_POOL=off"});
  allocate(2 * kMiB);
  std::future<void> claim;
  beside_blocked("cuMemAllocManaged", take_managed_block, [&] {
    claim = on_thread([] { allocate(2 * kMiB); });
    EXPECT_TRUE(is_done(claim, kDeadline));
  });
  claim.get();
}

TEST_F(Quota, OverheadIsMeasuredWhileAFreeWaits) {
  start({"HBMSHIM_POOL=off"});
  allocate(1600 * kMiB);
  beside_blocked(
      "cuMemFree_v2", [block = allocate_managed(kMiB)] { MUST(cuMemFree(block)); },
      [] {
        MUST(cuCtxSetLimit(CU_LIMIT_STACK_SIZE, 9 * kKiB));
        EXPECT_CU_EQ(try_allocate(200 * kMiB), CUDA_ERROR_OUT_OF_MEMORY);
      });
}

TEST_F(Quota, WhatPoolsAndGraphsKeepIsChargedUntilItIsTrimmed) {
  start({"HBMSHIM_POOL=off"});
  CUmemoryPool pool = nullptr;
  cuuint64_t keep = UINT64_MAX;
  ASSERT_CU(cuMemPoolCreate(&pool, &kPoolProperties));
  ASSERT_CU(cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &keep));
  ASSERT_CU(cuDeviceSetMemPool(0, pool));
  Hoard hoard;
  ASSERT_TRUE(hoard.take(kAsync, 512 * kMiB) && hoard.take(kGraphNode, 256 * kMiB));
  hoard.release();
  ASSERT_TRUE(settles_at(kContext + 768 * kMiB));
  ASSERT_CU(cuMemPoolTrimTo(pool, 0));
  ASSERT_TRUE(settles_at(kContext + 256 * kMiB));
  ASSERT_CU(cuDeviceGraphMemTrim(0));
  ASSERT_TRUE(settles_at(kContext));

  ASSERT_TRUE(hoard.take(kAsync, 512 * kMiB));
  ASSERT_CU(cuMemPoolDestroy(pool));
  ASSERT_TRUE(settles_at(kContext + 512 * kMiB));
  hoard.release();
  EXPECT_TRUE(settles_at(kContext));
}

TEST_F(Quota, AGraphFitsByReusingWhatItFrees) {
  start();
  CUstream stream = new_stream();
  ASSERT_CU(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  for (int i = 0; i < 4; ++i) {
    CUdeviceptr block = 0;
    ASSERT_CU(cuMemAllocAsync(&block, kGiB, stream));
    ASSERT_CU(cuMemFreeAsync(block, stream));
  }
  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
  ASSERT_CU(cuStreamEndCapture(stream, &graph));
  ASSERT_CU(cuGraphInstantiate(&executable, graph, 0));
  EXPECT_CU(cuGraphLaunch(executable, stream));
  ASSERT_CU(cuStreamSynchronize(stream));
  // This takes the graph's memory away.
  EXPECT_CU(try_allocate(1500 * kMiB));
  EXPECT_CU_EQ(cuGraphLaunch(executable, stream), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_LE(cudasim_process_bytes(0), kLimit);
}

TEST_F(Quota, AGraphIsRefusedOnceAnotherHasItsMemory) {
  start();
  CUstream stream = new_stream();
  const auto graph_of = [&](bool frees) {
    CUdeviceptr block = 0;
    CUgraph graph = nullptr;
    CUgraphExec executable = nullptr;
    MUST(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    MUST(cuMemAllocAsync(&block, 1500 * kMiB, stream));
    if (frees) MUST(cuMemFreeAsync(block, stream));
    MUST(cuStreamEndCapture(stream, &graph));
    MUST(cuGraphInstantiate(&executable, graph, 0));
    return executable;
  };
  CUgraphExec passing = graph_of(true);
  for (CUgraphExec executable : {passing, passing, graph_of(false)}) {
    ASSERT_CU(cuGraphLaunch(executable, stream));
    ASSERT_CU(cuStreamSynchronize(stream));
  }
  EXPECT_CU_EQ(cuGraphLaunch(passing, stream), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_LE(cudasim_process_bytes(0), kLimit);
}

// An estimated overhead cannot make up for a charge that is dropped too early.
TEST_F(Quota, PhysicalMemoryIsChargedWhileAHandleOrAMappingHoldsIt) {
  start({"HBMSHIM_POOL=off", "CUDASIM_NVML_NO_FIGURES=1"});
  CUmemGenericAllocationHandle handle = 0;
  CUdeviceptr address = 0;
  ASSERT_CU(cuMemCreate(&handle, kGiB, &kShareable, 0));
  ASSERT_CU(cuMemAddressReserve(&address, 2 * kGiB, 0, 0, 0));
  ASSERT_CU(cuMemMap(address, kGiB, 0, handle, 0));
  ASSERT_CU(cuMemMap(address + kGiB, kGiB, 0, handle, 0));
  ASSERT_CU(cuMemRelease(handle));
  ASSERT_CU(cuMemUnmap(address, kGiB));
  ASSERT_TRUE(settles_at(kContext + kGiB));
  ASSERT_CU(cuMemRetainAllocationHandle(&handle, reinterpret_cast<void*>(address + kGiB + 100)));
  ASSERT_CU(cuMemUnmap(address + kGiB, kGiB));
  ASSERT_TRUE(settles_at(kContext + kGiB));
  EXPECT_CU_EQ(try_allocate(kGiB), CUDA_ERROR_OUT_OF_MEMORY);
  ASSERT_CU(cuMemRelease(handle));
  EXPECT_TRUE(settles_at(kContext));
}

TEST_F(Quota, ImportsAreNotCharged) {
  start({"HBMSHIM_POOL=off"});
  CUmemGenericAllocationHandle handle = 0;
  CUmemGenericAllocationHandle imported = 0;
  int descriptor = -1;
  ASSERT_CU(cuMemCreate(&handle, 1500 * kMiB, &kShareable, 0));
  ASSERT_CU(cuMemExportToShareableHandle(&descriptor, handle, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0));
  ASSERT_CU(cuMemImportFromShareableHandle(&imported, reinterpret_cast<void*>(intptr_t{descriptor}),
                                           CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR));
  close(descriptor);
  EXPECT_TRUE(settles_at(kContext + 1500 * kMiB));

  for (const char* pool : {"HBMSHIM_POOL=grow", "HBMSHIM_POOL=off"}) {
    Puppet exporter({pool, "HBMSHIM_GROUP=exporters"});
    Puppet importer({"HBMSHIM_GROUP=importers"});
    exporter.run("start");
    importer.run("start");
    exporter.run("export", {exporter.run("allocate", {kGiB})});
    importer.run("open", exporter.reply());
    EXPECT_TRUE(is_at_limit(fill(importer))) << pool;
  }
}

void tour_of_routes() {
  CUcontext context = nullptr;
  DESPITE_FAULT(cuInit(0));
  DESPITE_FAULT(cuDevicePrimaryCtxRetain(&context, 0));
  DESPITE_FAULT(cuCtxSetCurrent(context));
  Hoard hoard;
  for (int route = 0; route < kRouteCount; ++route) {
    if (!hoard.take(static_cast<Route>(route), 4 * kMiB)) throw std::runtime_error("there was no room");
  }
  hoard.release();
  DESPITE_FAULT(cuDevicePrimaryCtxRelease(0));
}

using QuotaWhenEachCallFails = QuotaWith<Variant>;

TEST_P(QuotaWhenEachCallFails, NoChargeIsLeftBehind) {
  constexpr int kAllCallsDone = 3;
  set(GetParam().settings);
  unsigned nth = 0;
  for (int status = 0, failures = 0; status != kAllCallsDone && failures < 10;) {
    nth += kSanitized ? 23 : 1;
    status = in_forked_child([&] {
      cudasim_fail_once(nullptr, nth, CUDA_ERROR_UNKNOWN);
      tour_of_routes();
      const char* fault = cudasim_last_fault();
      cudasim_reset();
      // An explicit pool outlives the context, with its reserve.
      if (const size_t left = charged(); left > cudasim_process_bytes(0)) {
        throw std::runtime_error(std::to_string(left) + " bytes stay charged after " +
                                 (fault != nullptr ? fault : "no fault"));
      }
      return fault != nullptr ? 0 : kAllCallsDone;
    });
    if (status == 0 || status == kAllCallsDone) continue;
    ADD_FAILURE() << "call " << nth << ": status " << status;
    ++failures;
  }
  EXPECT_GT(nth, 100U);
}

INSTANTIATE_TEST_SUITE_P(, QuotaWhenEachCallFails,
                         testing::Values(Variant{"Growing", {}},
                                         Variant{"OffAndEstimated",
                                                 {"HBMSHIM_POOL=off", "CUDASIM_NVML_NO_FIGURES=1"}}),
                         kByName);

}  // namespace
}  // namespace hbmshim::test
