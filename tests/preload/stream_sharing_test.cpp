// What the streams' caches hold starves nobody, misleads nobody, and can move.
#include "tests/preload/support/c_api.h"
#include "tests/preload/support/stream_order.h"

namespace hbmshim::test {
namespace {

using StreamMemory = ShimTest;

constexpr size_t kLargeShare = 600 * kMiB;

void reserve(CUstream stream, size_t bytes) {
  never_release();
  const CUdeviceptr block = allocate_on(stream, bytes);
  MUST(cuMemsetD8Async(block, 1, 1, stream));
  MUST(cuMemFreeAsync(block, stream));
}

TEST_F(StreamMemory, EveryOtherRouteGetsIt) {
  start();
  CUstream stream = new_stream();
  reserve(stream, kLargeShare);
  MUST(cuMemFree(allocate(kLargeShare)));
  reserve(stream, kLargeShare);
  CUarray array = nullptr;
  const CUDA_ARRAY_DESCRIPTOR shape{16384, kLargeShare / 16384 / 4, CU_AD_FORMAT_FLOAT, 1};
  EXPECT_CU(cuArrayCreate(&array, &shape));
}

TEST_F(StreamMemory, ANeighbourThatAsksGetsIt) {
  start();
  reserve(new_stream(), kLargeShare);
  Puppet neighbour;
  neighbour.run("start");
  neighbour.run("allocate", {kLargeShare});
  cuuint64_t reserved = 1;
  MUST(cuMemPoolGetAttribute(default_mem_pool(), CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &reserved));
  EXPECT_EQ(reserved, 0U);
}

TEST_F(StreamMemory, AStrangerHasItWhenTheDriverWouldLetGo) {
  start();
  Puppet stranger({kWithoutShim});
  stranger.run("start");
  CUstream stream = new_stream();
  MUST(cuMemFreeAsync(allocate_on(stream, kLargeShare), stream));
  MUST(cuStreamSynchronize(stream));
  stranger.run("free", {stranger.run("allocate", {kLargeShare})});

  reserve(stream, kLargeShare);
  MUST(cuStreamSynchronize(stream));
  let_keeper_run();
  EXPECT_CU_EQ(stranger.attempt("allocate", {kLargeShare}), CUDA_ERROR_OUT_OF_MEMORY);
  MUST(cuMemPoolTrimTo(default_mem_pool(), 0));
  EXPECT_CU(stranger.attempt("allocate", {kLargeShare}));
}

// A new library may have submitted work unseen, so the memory has to go by way of a fence.
TEST_F(StreamMemory, AStrangerHasItAlsoRightAfterALibraryIsLoaded) {
  start();
  Puppet stranger({kWithoutShim});
  stranger.run("start");
  CUstream stream = new_stream();
  MUST(cuMemFreeAsync(allocate_on(stream, kLargeShare), stream));
  ASSERT_NE(dlopen("libresolv.so.2", RTLD_NOW), nullptr);
  cudasim_fail_once("cuEventQuery", 1, CUDA_ERROR_NOT_READY);  // on a card, an event takes some microseconds
  MUST(cuStreamSynchronize(stream));
  EXPECT_CU(stranger.attempt("allocate", {kLargeShare}));
}

TEST_F(StreamMemory, FreeAndReservedAddUpAfterAPeakInEachStream) {
  start({"HBMSHIM_POOL=900M"});
  MUST(cuMemFree(allocate(1)));
  settled_pool();
  const size_t before = reported_free();
  for (int count = 0; count < 4; ++count) reserve(new_stream(), 32 * kMiB);
  MUST(cuCtxSynchronize());
  EXPECT_EQ(before - reported_free(), 32 * kMiB);
}

TEST_F(StreamMemory, ALimitHoldsAndALowerOneTakesItBack) {
  start({"HBMSHIM_LIMIT=600M", "HBMSHIM_GROUP=job"});
  CUstream stream = new_stream();
  CUdeviceptr block = 1;
  EXPECT_CU_EQ(cuMemAllocAsync(&block, 560 * kMiB, stream), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_EQ(block, 0U);
  reserve(stream, 500 * kMiB);
  output_of({COMMAND, "limit", "job", "200M"}, {kWithoutShim, "LD_LIBRARY_PATH=" COMMANDS_SIMULATOR_FOLDER});
  EXPECT_TRUE(eventually([] { return cudasim_process_bytes(0) <= 200 * kMiB; }));
}

TEST_F(StreamMemory, ItsBlocksMoveAndKeepTheirContents) {
  start({"CUDASIM_DEVICES=8G", "HBMSHIM_POOL=auto", "HBMSHIM_LIMIT=4G"});
  CUstream stream = new_stream();
  constexpr size_t kBytes = 5 * kMiB + 512;
  std::vector<CUdeviceptr> blocks;
  for (CUdeviceptr block = 0; cuMemAllocAsync(&block, kBytes, stream) == CUDA_SUCCESS;)
    blocks.push_back(block);
  MUST(cuStreamSynchronize(stream));
  for (uint32_t index = 0; index < blocks.size(); ++index)
    index % 4 == 0 ? stamp(blocks[index], kBytes, index) : MUST(cuMemFreeAsync(blocks[index], stream));
  allocate_on(stream, 2500 * kMiB);
  for (uint32_t index = 0; index < blocks.size(); index += 4)
    ASSERT_TRUE(has_stamp(blocks[index], kBytes, index)) << index;
}

TEST_F(StreamMemory, NoneIsLostWhenEachCallFailsInTurn) {
  const auto play = [](unsigned nth) {
    start({"CUDASIM_STATE"});
    CUstream one = new_stream();
    CUstream other = new_stream();
    cudasim_fail_once(nullptr, nth, CUDA_ERROR_UNKNOWN);
    for (CUstream allocating : {one, other, CU_STREAM_LEGACY, CU_STREAM_PER_THREAD}) {
      CUdeviceptr block = 0;
      if (cuMemAllocAsync(&block, kLargeShare, allocating) != CUDA_SUCCESS) continue;
      cuMemsetD8Async(block, 1, 1, other);
      if (cuMemFreeAsync(block, other) != CUDA_SUCCESS) MUST(cuMemFreeAsync(block, other));
    }
    cuStreamDestroy(other);
    const bool has_fired = cudasim_faults_fired() > 0;
    cudasim_reset();
    MUST(cuCtxSynchronize());
    allocate(kLargeShare + 200 * kMiB);
    return has_fired ? 0 : 2;
  };
  unsigned nth = 1;
  // Mapping makes the same few calls for each chunk, so most of them are stepped over.
  for (int status = 0; status != 2; nth += nth < 150 ? 1 : 7) {
    status = in_forked_child([&] { return play(nth); });
    ASSERT_TRUE(status == 0 || status == 2) << "call " << nth << ": status " << status;
  }
  EXPECT_GT(nth, 150U);
}

}  // namespace
}  // namespace hbmshim::test
