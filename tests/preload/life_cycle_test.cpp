// Contexts that end, and processes that fork, exec and exit.
#include <fcntl.h>

#include <atomic>
#include <cstdlib>

#include "tests/preload/support/shim_test.h"

namespace hbmshim::test {
namespace {

using LifeCycle = ShimTest;

CUcontext create_context() {
  CUcontext context = nullptr;
  MUST(cuCtxCreate(&context, nullptr, 0, 0));
  return context;
}

struct Ending {
  const char* name;
  CUcontext (*begin)();
  CUresult (*end)(CUcontext);
};
using LastContext = ShimTestWith<Ending>;

TEST_P(LastContext, TakesThePoolWithItAndTheNextBringsItBack) {
  set({"HBMSHIM_POOL=256M", "HBMSHIM_FREE=ordered"});
  ASSERT_CU(cuInit(0));
  for (int round = 0; round < 3; ++round) {
    CUcontext context = GetParam().begin();
    const CUdeviceptr block = allocate(800 * kMiB);
    EXPECT_TRUE(in_pool(block));
    const CUdeviceptr pending = allocate(1000);
    ASSERT_CU(cuMemsetD32Async(pending, 1, 1, new_stream()));
    ASSERT_CU(cuMemFree(pending));

    ASSERT_CU(GetParam().end(context));
    const CudasimLive live = cudasim_live();
    EXPECT_EQ(live.contexts + live.handles + live.mappings + live.events + live.native_blocks, 0U);
    EXPECT_EQ(live.reservations, 1U);
    EXPECT_NE(cuMemFree(block), CUDA_SUCCESS);
    EXPECT_NE(try_allocate(1), CUDA_SUCCESS);
  }
  GetParam().begin();
  allocate(1);
  EXPECT_TRUE(eventually([] { return mapped_bytes() == 256 * kMiB; }));
}

TEST_P(LastContext, MayEndWhileTheKeeperMaps) {
  set({"HBMSHIM_POOL=auto"});
  ASSERT_CU(cuInit(0));
  cudasim_delay("cuMemCreate", 2);
  for (int round = 0; round < 3; ++round) {
    CUcontext context = GetParam().begin();
    allocate(1);
    ASSERT_TRUE(eventually([] { return mapped_bytes() > 4 * kMiB; }));
    ASSERT_CU(GetParam().end(context));
    EXPECT_EQ(mapped_bytes(), 0U);
  }
}

INSTANTIATE_TEST_SUITE_P(, LastContext,
                         testing::Values(Ending{"Destroy", create_context,
                                                [](CUcontext context) { return cuCtxDestroy(context); }},
                                         Ending{"Reset", [] { return use_device(0); },
                                                [](CUcontext) { return cuDevicePrimaryCtxReset(0); }},
                                         Ending{"Release", [] { return use_device(0); },
                                                [](CUcontext) { return cuDevicePrimaryCtxRelease(0); }}),
                         kByName);

TEST_F(LifeCycle, AReleaseThatIsNotTheLastChangesNothing) {
  start({"HBMSHIM_POOL=64M"});
  use_device(0);
  const CUdeviceptr block = allocate(8 * kMiB);
  stamp(block, 8 * kMiB, 1);
  ASSERT_CU(cuDevicePrimaryCtxRelease(0));
  EXPECT_EQ(settled_pool(), 64 * kMiB);
  EXPECT_TRUE(in_pool(allocate(8 * kMiB)));
  EXPECT_TRUE(has_stamp(block, 8 * kMiB, 1));
  EXPECT_CU(cuMemFree(block));
}

TEST_F(LifeCycle, AContextThatEndsFreesOnlyItsOwnBlocks) {
  start();
  const CUdeviceptr kept = allocate(1000);
  stamp(kept, 1000, 1);
  const size_t before = reported_free();
  CUcontext second = create_context();
  allocate(1000);
  allocate(800 * kMiB);
  ASSERT_CU(cuCtxDestroy(second));
  EXPECT_EQ(reported_free(), before);
  EXPECT_TRUE(in_pool(allocate(900 * kMiB)));
  EXPECT_TRUE(has_stamp(kept, 1000, 1));
}

TEST_F(LifeCycle, AChildForkedBeforeInitHasItsOwnPool) {
  EXPECT_EQ(in_forked_child([] {
              start();
              return in_pool(allocate(900 * kMiB)) ? 0 : 1;
            }),
            0);
  start();
  EXPECT_TRUE(in_pool(allocate(900 * kMiB)));
}

TEST_F(LifeCycle, AChildForkedAfterInitGetsTheDriversRefusalsAndNoDescriptors) {
  start({"HBMSHIM_POOL=auto"});
  const CUdeviceptr block = allocate(8 * kMiB);
  stamp(block, 8 * kMiB, 1);
  CUipcMemHandle handle{};
  ASSERT_CU(cuIpcGetMemHandle(&handle, block));
  const std::vector<int> roster_and_seat = descriptors(path("run"));
  ASSERT_EQ(roster_and_seat.size(), 2U);

  const auto child = [&] {
    for (const CUresult result :
         {cuInit(0), try_allocate(1), cuMemFree(block), cuMemGetAddressRange(nullptr, nullptr, block),
          cuDevicePrimaryCtxReset(0)}) {
      if (result != CUDA_ERROR_NOT_INITIALIZED) return 1;
    }
    if (fcntl(roster_and_seat[0], F_GETFD) >= 0 || fcntl(roster_and_seat[1], F_GETFD) >= 0) return 2;
    // A sanitizer's own exit handler misses the threads that were left behind.
    if (!kSanitized) std::exit(0);  // NOLINT(concurrency-mt-unsafe): the child has one thread
    return 0;
  };
  std::atomic<bool> done = false;
  const auto keep_allocating = [&] {
    for (size_t i = 0; !done; ++i) MUST(cuMemFree(allocate(size_t{1} << i % 28)));
  };
  std::future<void> threads[] = {on_thread(keep_allocating), on_thread(keep_allocating)};
  for (int i = 0; i < 20 && !HasFailure(); ++i) EXPECT_EQ(in_forked_child(child), 0);
  done = true;
  for (auto& thread : threads) thread.get();
  EXPECT_TRUE(has_stamp(block, 8 * kMiB, 1));
}

TEST_F(LifeCycle, ExecLeavesNothingBehind) {
  Puppet puppet({"HBMSHIM_POOL=auto"});
  const uint64_t at_first = puppet.run("descriptors");
  puppet.run("start");
  puppet.run("export", {puppet.run("allocate", {800 * kMiB})});
  puppet.run("exec");
  EXPECT_EQ(puppet.run("descriptors"), at_first);
  puppet.run("start");
  EXPECT_TRUE(puppet.run("in_pool", {puppet.run("allocate", {800 * kMiB})}));
}

using Exit = ShimTestWith<FreeMode>;

TEST_P(Exit, LateFreesGetTheDriversAnswers) {
  const auto answers = [](const Settings& settings) {
    Puppet puppet(settings);
    puppet.run("start");
    puppet.run("free_in_exit_handler", {puppet.run("allocate", {1000})});
    const uint64_t block = puppet.run("allocate", {8 * kMiB});
    puppet.run("export", {block});  // starts a thread, whose exit handler then runs before the puppet's
    puppet.run("free_in_destructor", {block});
    // For the keeper to check the loaded libraries, after which a free on an idle GPU skips the driver.
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    puppet.close_input();
    std::vector<CUresult> results = {puppet.finish(), puppet.finish()};
    EXPECT_EQ(puppet.wait(), 0);
    return results;
  };
  EXPECT_EQ(answers({GetParam().setting}), answers({kWithoutShim}));
}

INSTANTIATE_TEST_SUITE_P(, Exit, testing::ValuesIn(kFreeModes), kByName);

// The simulator aborts a process that exits while one of its threads is inside a call.
TEST_F(LifeCycle, ExitWaitsUntilTheKeeperHasLeftTheDriver) {
  Puppet puppet({"CUDASIM_DEVICES=4G", "HBMSHIM_POOL=auto"});
  puppet.run("start");
  puppet.run("slow_down_mapping", {10});
  puppet.run("allocate", {1});
  ASSERT_TRUE(eventually([&] { return puppet.run("mapped") > 4 * kMiB; }));
  puppet.close_input();
  EXPECT_EQ(puppet.wait(), 0);
}

}  // namespace
}  // namespace hbmshim::test
