// Which events a trace holds.

#include <atomic>
#include <set>
#include <thread>

#include "tests/preload/support/hoard.h"
#include "tests/preload/support/recorded.h"

namespace hbmshim::test {
namespace {

using TraceEvents = TraceTest;

trace::Route traced_route(Route route, bool pool_is_on) {
  if (route <= kPitched) return pool_is_on ? trace::Route::kPool : trace::Route::kDriver;
  if (route == kManaged) return trace::Route::kManaged;
  if (route <= kOwnPool) return trace::Route::kStreamOrdered;
  if (route <= kGraphNode) return trace::Route::kGraph;
  return route <= kMipmap ? trace::Route::kArray : trace::Route::kVmm;
}

struct TraceSetup {
  const char* name;
  const char* setting;
  bool pool_is_on;
};

class TraceRoutes : public TraceTest, public testing::WithParamInterface<TraceSetup> {};

TEST_P(TraceRoutes, EachHasOneAllocationAndOneFree) {
  start({GetParam().setting});
  Hoard hoard;
  for (unsigned route = 0; route < kRouteCount; ++route) ASSERT_TRUE(hoard.take(Route(route), 16 * kMiB));

  const Recorded held = recorded();
  ASSERT_EQ(held.blocks.size(), kRouteCount);
  for (unsigned route = 0; route < kRouteCount; ++route) {
    SCOPED_TRACE(kRouteNames[route]);
    const Recorded::Block& block = held.blocks[route];
    EXPECT_TRUE(block.alive);
    EXPECT_EQ(block.route, traced_route(Route(route), GetParam().pool_is_on));
    EXPECT_EQ(held.caller_of(block), "preload_tests");
    EXPECT_EQ(block.origin.python, 0);
    if (block.route == trace::Route::kArray) {
      EXPECT_NEAR(block.requested, 16 * kMiB, kMiB);
    } else {
      EXPECT_EQ(block.requested, route == kSmallBlocks     ? kMiB
                                 : route == kRoundedBlocks ? kMiB + 512
                                                           : 16 * kMiB);
    }
  }
  EXPECT_EQ(held.blocks[kRoundedBlocks].taken, 2 * kMiB);

  hoard.release();
  EXPECT_EQ(recorded().alive(), 0);
}

INSTANTIATE_TEST_SUITE_P(, TraceRoutes,
                         testing::Values(TraceSetup{"Pool", "HBMSHIM_POOL=grow", true},
                                         TraceSetup{"Ordered", "HBMSHIM_FREE=ordered", true},
                                         TraceSetup{"NoPool", "HBMSHIM_POOL=off", false},
                                         TraceSetup{"Limit", "HBMSHIM_LIMIT=800M", true},
                                         TraceSetup{"NoLedger", "HBMSHIM_RUNTIME_DIR=/dev/null/run", true}),
                         kByName);

TEST_F(TraceEvents, ThePoolAndTheSamplesAddUpToWhatTheCardHolds) {
  start({"HBMSHIM_LIMIT=900M"});
  Hoard hoard;
  for (const Route route : {kBlocks, kAsync, kFlatArray, kPhysical})
    ASSERT_TRUE(hoard.take(route, 20 * kMiB));
  const auto traced_total = [&] {
    const Recorded now = recorded();
    std::set<uint64_t> slots;
    for (const trace::Chunk& chunk : now.chunks) {
      const bool arrives =
          chunk.change == trace::ChunkChange::kCreated || chunk.change == trace::ChunkChange::kMovedIn;
      EXPECT_TRUE(arrives ? slots.insert(chunk.slot).second : slots.erase(chunk.slot) == 1);
    }
    return slots.size() * now.pool.chunk_bytes + now.sample.fixed + now.sample.reserves + now.sample.overhead;
  };
  EXPECT_TRUE(eventually([&] { return traced_total() == cudasim_process_bytes(0); }));
  EXPECT_EQ(recorded().sample.limit, 900 * kMiB);

  // Holes that only a remap can join, and then memory that goes back.
  const std::vector<CUdeviceptr> blocks = allocate_all(64 * kMiB);
  for (size_t i = 0; i < blocks.size(); i += 2) MUST(cuMemFree(blocks[i]));
  allocate(128 * kMiB);
  ASSERT_TRUE(hoard.take(kPhysical, 100 * kMiB));
  EXPECT_TRUE(eventually([&] { return traced_total() == cudasim_process_bytes(0); }));
  std::set<trace::ChunkChange> changes;
  for (const trace::Chunk& chunk : recorded().chunks) changes.insert(chunk.change);
  EXPECT_EQ(changes.size(), 4);
}

TEST_F(TraceEvents, AFreeBesideACaptureIsRecordedThoughTheDriverCannotSayWhoCaptures) {
  start();
  const CUdeviceptr block = allocate(kMiB);
  CUstream streams[2] = {};
  for (CUstream& stream : streams) MUST(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  MUST(cuStreamBeginCapture(streams[0], CU_STREAM_CAPTURE_MODE_RELAXED));
  cudasim_fail_once("cuStreamIsCapturing", 1, CUDA_ERROR_UNKNOWN);
  MUST(cuMemFreeAsync(block, streams[1]));
  EXPECT_EQ(cudasim_faults_fired(), 1U);
  EXPECT_EQ(recorded().alive(), 0);
  CUgraph graph = nullptr;
  MUST(cuStreamEndCapture(streams[0], &graph));
}

TEST_F(TraceEvents, PinnedMemoryIsTheHosts) {
  start();
  void* first = nullptr;
  void* second = nullptr;
  std::vector<char> own(5000);
  MUST(cuMemAllocHost(&first, 1000));
  MUST(cuMemHostAlloc(&second, 2000, CU_MEMHOSTALLOC_PORTABLE));
  MUST(cuMemHostRegister(own.data(), own.size(), 0));
  MUST(cuMemFreeHost(first));
  MUST(cuMemHostUnregister(own.data()));

  const Recorded now = recorded();
  ASSERT_EQ(now.blocks.size(), 3);
  for (const Recorded::Block& block : now.blocks) {
    EXPECT_EQ(block.route, trace::Route::kPinnedHost);
    EXPECT_EQ(block.device, trace::kHost);
    EXPECT_EQ(block.alive, block.requested == 2000);
  }
}

TEST_F(TraceEvents, AGraphAllocatesAndFreesAtEachLaunch) {
  start();
  CUstream stream = new_stream();
  CUdeviceptr block = 0;
  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
  MUST(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  MUST(cuMemAllocAsync(&block, kMiB, stream));
  MUST(cuMemFreeAsync(block, stream));
  MUST(cuStreamEndCapture(stream, &graph));
  MUST(cuGraphInstantiate(&executable, graph, 0));
  MUST(cuGraphUpload(executable, stream));
  EXPECT_TRUE(recorded().blocks.empty());
  MUST(cuGraphLaunch(executable, stream));
  MUST(cuGraphLaunch(executable, stream));

  const Recorded now = recorded();
  ASSERT_EQ(now.blocks.size(), 2);
  EXPECT_EQ(now.alive(), 0);
  EXPECT_EQ(now.blocks[0].origin.native, 1) << "the captured call's stack, which is the first";
  EXPECT_EQ(now.blocks[1].origin.native, 1);
}

TEST_F(TraceEvents, ARefusedFreeIsNone) {
  start({"HBMSHIM_NATIVE_ABOVE=1M"});
  CUstream stream = new_stream();
  for (const size_t bytes : {kMiB, 4 * kMiB}) {
    const CUdeviceptr block = allocate(bytes);
    EXPECT_NE(cuMemFree(block + 512), CUDA_SUCCESS);
    MUST(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    EXPECT_NE(cuMemFree(block), CUDA_SUCCESS);
    EXPECT_NE(cuStreamEndCapture(stream, nullptr), CUDA_SUCCESS);
  }
  EXPECT_EQ(recorded().alive(), 2);
}

TEST_F(TraceEvents, AResetEndsWhatTheContextOwned) {
  start();
  Hoard hoard;
  for (const Route route : {kBlocks, kManaged, kFlatArray, kPhysical})
    ASSERT_TRUE(hoard.take(route, 2 * kMiB));
  MUST(cuDevicePrimaryCtxReset(0));
  for (const Recorded::Block& block : recorded().blocks) {
    EXPECT_EQ(block.alive, block.route == trace::Route::kVmm);
    EXPECT_EQ(block.cause == trace::FreeCause::kContextEnded, !block.alive);
  }
}

TEST_F(TraceEvents, EveryRouteIsRefusedInIt) {
  start({"HBMSHIM_LIMIT=200M"});
  Hoard hoard;
  size_t refusals = 0;
  for (unsigned route = 0; route < kRouteCount; ++route) {
    if (route == kSmallBlocks || route == kRoundedBlocks) continue;
    SCOPED_TRACE(kRouteNames[route]);
    ASSERT_FALSE(hoard.take(Route(route), 256 * kMiB));
    const Recorded now = recorded();
    ASSERT_EQ(now.refusals.size(), ++refusals);
    EXPECT_EQ(now.refusals.back().route, traced_route(Route(route), true));
    EXPECT_NEAR(now.refusals.back().requested, 256 * kMiB, 8 * kMiB);
    EXPECT_TRUE(now.refusals.back().by_limit);
    EXPECT_TRUE(now.blocks.empty());
  }
}

TEST_F(TraceEvents, AnAbsurdSizeIsNotBlamedOnALimitThatIsNotThere) {
  start();
  EXPECT_EQ(try_allocate(size_t{1} << 62), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_FALSE(recorded().refusals.at(0).by_limit);
  EXPECT_EQ(logged("has a limit of"), 0);
}

template <int kNumber>
[[gnu::noinline]] void hold_memory() {
  CUdeviceptr block = 0;
  for (int i = 0; i < 2; ++i) MUST(cuMemAlloc(&block, kNumber * 2 * kMiB));
}

TEST_F(TraceEvents, OutOfMemoryLogsTheFiveLargestHoldersOnce) {
  start();
  [&]<int... kNumbers>(std::integer_sequence<int, kNumbers...>) { (hold_memory<kNumbers>(), ...); }
  (std::integer_sequence<int, 3, 1, 6, 2, 5, 4>());
  EXPECT_EQ(try_allocate(kGiB), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_EQ(try_allocate(kGiB), CUDA_ERROR_OUT_OF_MEMORY);

  EXPECT_EQ(logged("out of memory for 1.0 GiB in hbmshim::test::try_allocate("), 1);
  EXPECT_EQ(
      logged("24.0 MiB in 2 allocations from void hbmshim::test::(anonymous namespace)::hold_memory<6>()"),
      1);
  EXPECT_EQ(logged("hold_memory<"), 5);
  EXPECT_EQ(logged("hold_memory<1>"), 0);
  ASSERT_EQ(recorded().refusals.size(), 2);
  EXPECT_FALSE(recorded().refusals[0].by_limit);
}

TEST_P(TraceRoutes, TotalsAreExactWithManyThreads) {
  constexpr size_t kThreads = 8;
  constexpr size_t kRounds = 300;
  start({GetParam().setting});
  std::vector<std::future<void>> threads;
  for (size_t thread = 1; thread <= kThreads; ++thread) {
    threads.push_back(on_thread([thread] {
      for (size_t round = 0; round < kRounds; ++round) MUST(cuMemFree(allocate(1000)));
      allocate(thread);
    }));
  }
  for (auto& thread : threads) thread.get();

  const Recorded now = recorded();
  EXPECT_EQ(now.blocks.size(), kThreads * (kRounds + 1));
  EXPECT_EQ(now.threads.size(), kThreads);
  EXPECT_EQ(now.native_stacks.size(), 2);
  EXPECT_FALSE(now.had_overlap);
  for (const Recorded::Block& block : now.blocks) ASSERT_EQ(block.alive, block.requested <= kThreads);
}

}  // namespace
}  // namespace hbmshim::test
