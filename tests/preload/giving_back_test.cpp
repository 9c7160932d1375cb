// A pool that holds the card makes room: for the driver, for managed memory and for other processes.
#include <csignal>
#include <fstream>

#include "shim/meeting/request.h"
#include "tests/preload/support/shim_test.h"

namespace hbmshim::test {
namespace {

using GivingBack = ShimTest;

CUresult create_physical(size_t bytes) {
  const CUmemAllocationProp properties{.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                       .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
  CUmemGenericAllocationHandle handle = 0;
  return cuMemCreate(&handle, bytes, &properties, 0);
}

CUresult create_array(CUarray& array) {
  const CUDA_ARRAY_DESCRIPTOR shape{8192, 8192, CU_AD_FORMAT_FLOAT, 1};
  return cuArrayCreate(&array, &shape);
}

struct Consumer {
  const char* name;
  CUresult (*call)();
};

const Consumer kConsumers[] = {
    {"KernelStack", [] { return Kernels().big_stack(allocate(4)); }},
    {"StackLimit", [] { return cuCtxSetLimit(CU_LIMIT_STACK_SIZE, 17 * kKiB); }},
    {"Physical", [] { return create_physical(kGiB); }},
    {"NativeBlock", [] { return try_allocate(kGiB); }},
    {"Array",
     [] {
       CUarray array = nullptr;
       return create_array(array);
     }},
    {"StreamOrdered",
     [] {
       CUdeviceptr block = 0;
       return cuMemAllocAsync(&block, kGiB, nullptr);
     }},
    {"Context",
     [] {
       CUcontext context = nullptr;
       return cuCtxCreate(&context, nullptr, 0, 0);
     }},
    // The simulator charges nothing for these.
    {"Module",
     [] {
       cudasim_fail_once("cuModuleLoadData", 1, CUDA_ERROR_OUT_OF_MEMORY);
       return Kernels().status();
     }},
    {"Graph",
     [] {
       CUgraph graph = nullptr;
       CUgraphExec executable = nullptr;
       MUST(cuGraphCreate(&graph, 0));
       cudasim_fail_once("cuGraphInstantiateWithFlags", 1, CUDA_ERROR_OUT_OF_MEMORY);
       return cuGraphInstantiate(&executable, graph, 0);
     }},
};

using FullCard = ShimTestWith<Consumer>;

TEST_P(FullCard, MakesRoomWithoutGivingUpEverything) {
  start({"CUDASIM_DEVICES=3G", "HBMSHIM_POOL=100%", "HBMSHIM_NATIVE_ABOVE=64M"});
  const CUdeviceptr kept = allocate(8 * kMiB);
  stamp(kept, 8 * kMiB, 1);
  settled_pool();
  ASSERT_LE(driver_free(), 2 * kMiB);
  const auto unmapped = cudasim_calls("cuMemUnmap");

  ASSERT_CU(GetParam().call());
  EXPECT_GT(cudasim_calls("cuMemUnmap"), unmapped);
  EXPECT_GT(mapped_bytes(), 512 * kMiB);
  EXPECT_CU(cuCtxSynchronize());
  EXPECT_TRUE(has_stamp(kept, 8 * kMiB, 1));
}

INSTANTIATE_TEST_SUITE_P(, FullCard, testing::ValuesIn(kConsumers), kByName);

TEST_F(GivingBack, IsNotUndoneAtOnce) {
  start({"HBMSHIM_POOL=auto"});
  allocate(1);
  settled_pool();
  CUarray array = nullptr;
  ASSERT_CU(create_array(array));
  const size_t mapped = mapped_bytes();
  ASSERT_CU(cuArrayDestroy(array));
  let_keeper_run();
  EXPECT_LE(mapped_bytes(), mapped);
}

TEST_F(GivingBack, NeverTakesLiveBlocks) {
  start();
  const CUdeviceptr block = allocate(800 * kMiB);
  stamp(block, 800 * kMiB, 1);
  CUarray array = nullptr;
  EXPECT_CU_EQ(create_array(array), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_TRUE(has_stamp(block, 800 * kMiB, 1));
  ASSERT_CU(cuMemFree(block));
  EXPECT_CU(create_array(array));
}

TEST_F(GivingBack, RestoresTheHeadroom) {
  start({"HBMSHIM_POOL=auto"});
  allocate(1);
  settled_pool();
  const size_t headroom = driver_free();
  ASSERT_GE(headroom, kGiB / 25);
  ASSERT_CU(create_physical(32 * kMiB));
  EXPECT_TRUE(eventually([&] { return driver_free() + 2 * kMiB >= headroom; }));
}

TEST_F(GivingBack, ManagedMemoryHasItsRoomWhenTheCallReturns) {
  start({"HBMSHIM_POOL=auto"});
  allocate(1);
  const size_t full = settled_pool();
  const CUdeviceptr managed = allocate_managed(400 * kMiB);
  EXPECT_LE(mapped_bytes(), full - 398 * kMiB);
  EXPECT_LE(settled_pool(), full - 398 * kMiB);
  ASSERT_CU(cuMemFree(managed));
  EXPECT_TRUE(eventually([&] { return mapped_bytes() == full; }));
}

TEST_F(GivingBack, ManagedMemoryFromBeforeThePoolKeepsItsRoom) {
  start({"HBMSHIM_POOL=auto"});
  allocate_managed(400 * kMiB);
  allocate(1);
  EXPECT_GT(settled_pool(), 400 * kMiB);
  EXPECT_GE(driver_free(), 400 * kMiB);
}

TEST_F(GivingBack, ManagedMemoryCountsAgainstAPoolSize) {
  start({"HBMSHIM_POOL=512M"});
  allocate(1);
  ASSERT_EQ(settled_pool(), 512 * kMiB);
  allocate_managed(400 * kMiB);
  EXPECT_EQ(mapped_bytes(), 112 * kMiB);
}

struct PoolSetting {
  const char* name;
  const char* setting;
};
using TwoProcesses = ShimTestWith<PoolSetting>;

// What is left beside each of these pools is too little for a context.
TEST_P(TwoProcesses, TheLaterOneGetsAContextAndMostOfTheCard) {
  start({GetParam().setting});
  const CUdeviceptr kept = allocate(8 * kMiB);
  stamp(kept, 8 * kMiB, 1);
  settled_pool();
  ASSERT_LT(driver_free(), 64 * kMiB);

  Puppet other;
  other.run("start");
  const uint64_t block = other.run("allocate", {800 * kMiB});
  EXPECT_CU_EQ(try_allocate(800 * kMiB), CUDA_ERROR_OUT_OF_MEMORY);
  other.run("free", {block});
  EXPECT_CU(try_allocate(800 * kMiB));
  EXPECT_TRUE(has_stamp(kept, 8 * kMiB, 1));
}

TEST_P(TwoProcesses, BothGetTheirShareWhenTheyStartTogether) {
  set({GetParam().setting});
  Puppet puppets[2];
  for (Puppet& puppet : puppets) {
    puppet.begin("start");
    for (int i = 0; i < 10; ++i) puppet.begin("allocate", {42 * kMiB});
  }
  for (Puppet& puppet : puppets) {
    for (int i = 0; i <= 10; ++i) EXPECT_CU(puppet.finish()) << "command " << i;
  }
}

INSTANTIATE_TEST_SUITE_P(, TwoProcesses,
                         testing::Values(PoolSetting{"Auto", "HBMSHIM_POOL=auto"},
                                         PoolSetting{"Most", "HBMSHIM_POOL=95%"},
                                         PoolSetting{"All", "HBMSHIM_POOL=100%"}),
                         kByName);

TEST_F(GivingBack, AutoYieldsToAProcessWithoutTheShim) {
  start({"HBMSHIM_POOL=auto", "CUDASIM_CONTEXT_BYTES=16M"});
  allocate(1);
  ASSERT_GT(settled_pool(), 900 * kMiB);
  Puppet other({kWithoutShim});
  other.run("start");
  ASSERT_TRUE(eventually([] { return mapped_bytes() <= 4 * kMiB; })) << "the one block's chunk";
  EXPECT_CU(other.attempt("allocate", {900 * kMiB}));
}

// What a card shows after a single managed page has been touched.
Settings unlisted_memory() {
  return {"HBMSHIM_POOL=auto", "HBMSHIM_LOG=info", "CUDASIM_DEVICES=8G", "CUDASIM_NVML_UNLISTED=144M"};
}

TEST_F(GivingBack, AutoYieldsToMemoryThatNoProcessIsListedFor) {
  start(unlisted_memory());
  allocate(1);
  ASSERT_TRUE(eventually([&] { return logged("grows on demand") > 0; }));
  EXPECT_TRUE(eventually([] { return mapped_bytes() <= 32 * kMiB; }));
}

TEST_F(GivingBack, TheDriversBatchOfManagedPagesIsNoNeighbour) {
  start(unlisted_memory());
  ASSERT_CU(cuMemFree(allocate_managed(4096)));
  allocate(1);
  EXPECT_GT(settled_pool(), 7 * kGiB);
  EXPECT_EQ(logged("grows on demand"), 0U);
}

void hold_the_card(Puppet& holder) {
  holder.run("start");
  holder.run("allocate", {1});
  ASSERT_TRUE(eventually([&] { return holder.run("mapped") >= 800 * kMiB; }));
}

TEST_F(GivingBack, AStoppedProcessCostsABoundedWait) {
  start();
  Puppet holder({"HBMSHIM_POOL=800M"});
  hold_the_card(holder);
  holder.stop();
  auto refused = on_thread([] { EXPECT_CU_EQ(try_allocate(512 * kMiB), CUDA_ERROR_OUT_OF_MEMORY); });
  EXPECT_TRUE(is_done(refused, kDeadline));
  holder.signal(SIGCONT);
  refused.get();
  EXPECT_CU(try_allocate(512 * kMiB));
}

TEST_F(GivingBack, ARequestWaitsForEarlierFreesAndNotForLaterOnes) {
  start({"CUDASIM_QUERY_PROGRESS=0"});
  const auto free_behind_work = [](CUstream stream) {
    const CUdeviceptr block = allocate(kKiB);
    MUST(cuMemsetD8Async(block, 1, 1, stream));
    MUST(cuMemFreeAsync(block, stream));
  };
  CUstream earlier = new_stream();
  free_behind_work(earlier);
  let_keeper_run();

  meeting::Neighbours asker(path("run"), {kFirstCard, kGiB});
  meeting::Request request(asker, meeting::Request::To::kCard, meeting::Offer::kIdleChunks);
  EXPECT_FALSE(request.is_answered());
  let_keeper_run();
  free_behind_work(new_stream());
  let_keeper_run();
  EXPECT_FALSE(request.is_answered());
  MUST(cuStreamSynchronize(earlier));
  EXPECT_TRUE(eventually([&] { return request.is_answered(); }));
}

TEST_F(GivingBack, AKilledProcessIsNotWaitedFor) {
  start();
  Puppet holder({"HBMSHIM_POOL=800M"});
  hold_the_card(holder);
  holder.signal(SIGKILL);
  ASSERT_TRUE(holder.wait());
  EXPECT_TRUE(in_pool(allocate(900 * kMiB)));

  const auto attempts = cudasim_calls("cuMemAlloc");
  EXPECT_CU_EQ(try_allocate(512 * kMiB), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_LT(cudasim_calls("cuMemAlloc") - attempts, 10U) << "it polled for an answer";
}

TEST_F(GivingBack, AnUnusableRuntimeFolderCostsOnlyAWarning) {
  std::ofstream(path("run")).close();
  start({"HBMSHIM_POOL=auto"});
  EXPECT_TRUE(in_pool(allocate(1)));
  EXPECT_GT(settled_pool(), 900 * kMiB);
  EXPECT_CU(create_physical(512 * kMiB));
  EXPECT_CU_EQ(try_allocate(512 * kMiB), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_EQ(logged("HBMSHIM_RUNTIME_DIR"), 1U);
}

TEST_F(ShimTest, AHoleServesAnAllocationDuringACapture) {
  start({"CUDASIM_DEVICES=16G", "HBMSHIM_POOL=auto"});
  CUstream stream = new_stream();
  const CUdeviceptr hole = allocate(8 * kMiB);
  allocate(8 * kMiB);  // keeps the chunk in use
  for (size_t bytes = 8 * kGiB; bytes >= 2 * kMiB;) {
    if (try_allocate(bytes) != CUDA_SUCCESS) bytes /= 2;
  }
  ASSERT_CU(cuMemFree(hole));
  ASSERT_CU(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED));
  EXPECT_EQ(allocate(8 * kMiB), hole);
  CUgraph graph = nullptr;
  EXPECT_CU(cuStreamEndCapture(stream, &graph));
}

}  // namespace
}  // namespace hbmshim::test
