// What the pool can hold, and that blocks keep their contents while chunks move around them.
#include <algorithm>
#include <cmath>
#include <random>

#include "tests/preload/support/shim_test.h"

namespace hbmshim::test {
namespace {

using Pool = ShimTest;

// Chunks are 8 MiB on the large card, so that blocks can leave holes in them.
constexpr const char* kLargeCard = "CUDASIM_DEVICES=16G";

struct BlockSize {
  const char* name;
  const char* card;
  size_t bytes;
};
using Capacity = ShimTestWith<BlockSize>;

TEST_P(Capacity, IsWithinOnePercentOfTheDrivers) {
  start({GetParam().card, "HBMSHIM_POOL=auto"});
  const size_t bytes = GetParam().bytes;
  const size_t page = 2 * kMiB;
  const size_t by_driver = bytes > kMiB ? driver_free() / ((bytes + page - 1) / page * page)
                                        : driver_free() / page * (page / ((bytes + 511) / 512 * 512));
  const std::vector<CUdeviceptr> blocks = allocate_all(bytes);
  EXPECT_GE(100 * blocks.size(), 99 * by_driver);
  EXPECT_GE(100 * static_cast<size_t>(std::ranges::count_if(blocks, in_pool)), 98 * blocks.size());
}

INSTANTIATE_TEST_SUITE_P(, Capacity,
                         testing::Values(BlockSize{"Small", "CUDASIM_DEVICES=1G", 100'000},
                                         BlockSize{"JustOverAThirdOfAPage", "CUDASIM_DEVICES=1G", 700'000},
                                         BlockSize{"Pages", kLargeCard, 3 * kMiB + 100},
                                         BlockSize{"JustOverAChunk", kLargeCard, 9 * kMiB},
                                         BlockSize{"ManyChunks", kLargeCard, 101 * kMiB + 1}),
                         kByName);

TEST_F(Pool, HoldsNearlyAllOfTheCardInOneBlock) {
  start({kLargeCard, "HBMSHIM_POOL=auto"});
  const size_t bytes = driver_free() / 100 * 99;
  allocate(1);
  settled_pool();
  const CUdeviceptr block = allocate(bytes);
  EXPECT_TRUE(in_pool(block));
  write_word(block + bytes - 4, 7);
  EXPECT_EQ(read_word(block + bytes - 4), 7U);
}

TEST_F(Pool, RemapsACheckerboardIntoOneBlock) {
  start({"HBMSHIM_POOL=auto"});
  constexpr size_t kBlock = 16 * kMiB;
  constexpr size_t kLarge = kGiB / 100 * 45;
  const std::vector<CUdeviceptr> blocks = allocate_all(kBlock);
  for (size_t i = 0; i < blocks.size(); ++i) stamp(blocks[i], kBlock, i);
  for (size_t i = 0; i < blocks.size(); i += 2) ASSERT_CU(cuMemFree(blocks[i]));

  const CUdeviceptr large = allocate(kLarge);
  EXPECT_TRUE(in_pool(large));
  stamp(large, kLarge, 1000);
  for (size_t i = 1; i < blocks.size(); i += 2) EXPECT_TRUE(has_stamp(blocks[i], kBlock, i)) << i;
  EXPECT_TRUE(has_stamp(large, kLarge, 1000));
}

TEST_F(Pool, WithoutMovingHolesServeOnlyBlocksThatFit) {
  start({kLargeCard, "HBMSHIM_MOVE=0"});
  const std::vector<CUdeviceptr> blocks = allocate_all(2 * kMiB);
  for (size_t i = 0; i < blocks.size(); i += 2) ASSERT_CU(cuMemFree(blocks[i]));
  EXPECT_EQ(reported_free(), (blocks.size() + 1) / 2 * 2 * kMiB);
  EXPECT_CU_EQ(try_allocate(64 * kMiB), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_EQ(allocate_all(2 * kMiB).size(), (blocks.size() + 1) / 2);
}

// Keeps about `budget` bytes live, in sizes from 512 bytes to a quarter of it, and frees them in the end.
void churn(uint32_t seed, size_t budget, int steps) {
  struct Live {
    CUdeviceptr block;
    size_t bytes;
    uint32_t seed;
  };
  std::mt19937 random(seed);
  std::vector<Live> blocks;
  size_t live = 0;
  const auto free_one = [&] {
    std::swap(blocks[random() % blocks.size()], blocks.back());
    EXPECT_TRUE(has_stamp(blocks.back().block, blocks.back().bytes, blocks.back().seed));
    MUST(cuMemFree(blocks.back().block));
    live -= blocks.back().bytes;
    blocks.pop_back();
  };
  for (int step = 0; step < steps; ++step) {
    const auto bytes = static_cast<size_t>(512 * std::pow(budget / 2048, random() % 1000 / 1000.0));
    while (live + bytes > budget) free_one();
    blocks.push_back({allocate(bytes), bytes, static_cast<uint32_t>(random())});
    EXPECT_EQ(blocks.back().block % (bytes > kMiB ? 2 * kMiB : 512), 0U);
    stamp(blocks.back().block, bytes, blocks.back().seed);
    live += bytes;
  }
  while (!blocks.empty()) free_one();
}

using Churn = ShimTestWith<FreeMode>;

TEST_P(Churn, KeepsContentsAndLosesNoMemory) {
  start({GetParam().setting, "HBMSHIM_POOL=auto"});
  allocate(1);
  const size_t before = reported_free();
  churn(1, 750 * kMiB, kSanitized ? 300 : 1000);
  EXPECT_GT(cudasim_calls("cuMemMap"), cudasim_calls("cuMemCreate")) << "nothing was remapped";
  EXPECT_EQ(reported_free(), before);
  EXPECT_CU(try_allocate(before - 4 * kMiB));
}

TEST_P(Churn, KeepsContentsOnManyThreads) {
  start({GetParam().setting});
  allocate(1);
  const size_t before = reported_free();
  std::vector<std::future<void>> threads;
  for (const uint32_t seed : {2, 3, 4, 5})
    threads.push_back(on_thread([=] { churn(seed, 150 * kMiB, 200); }));
  for (auto& thread : threads) thread.get();
  EXPECT_EQ(reported_free(), before);
}

INSTANTIATE_TEST_SUITE_P(, Churn, testing::ValuesIn(kFreeModes), kByName);

TEST_F(Pool, FreeMemoryFollowsEachAllocationAndIgnoresMapping) {
  start({"CUDASIM_DEVICES=4G", "HBMSHIM_POOL=auto"});
  const size_t at_first = reported_free();
  allocate(512);
  const size_t before = reported_free();
  EXPECT_LE(at_first - before, 4 * kMiB);
  ASSERT_TRUE(eventually([&] {
    EXPECT_EQ(reported_free(), before);
    return mapped_bytes() > 3 * kGiB;
  }));
  for (const size_t bytes : {size_t{1024}, kMiB, 6 * kMiB, 3900 * kMiB}) {
    const CUdeviceptr block = allocate(bytes);
    // Like the driver's figure, it counts whole pages, and the first block's has room for the small ones.
    EXPECT_EQ(reported_free(), before - (bytes > kMiB ? bytes : 0));
    ASSERT_CU(cuMemFree(block));
    EXPECT_EQ(reported_free(), before);
  }
}

TEST_F(Pool, HopelessRequestsLeaveItAlone) {
  start({"HBMSHIM_POOL=auto"});
  allocate(256 * kMiB);
  const size_t mapped = settled_pool();
  const auto unmapped = cudasim_calls("cuMemUnmap");
  const CUmemAllocationProp properties{.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                       .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
  for (const size_t bytes : {800 * kMiB, 2 * kGiB, size_t{1} << 60}) {
    EXPECT_CU_EQ(try_allocate(bytes), CUDA_ERROR_OUT_OF_MEMORY);
    CUmemGenericAllocationHandle handle = 0;
    EXPECT_CU_EQ(cuMemCreate(&handle, bytes, &properties, 0), CUDA_ERROR_OUT_OF_MEMORY);
    EXPECT_EQ(mapped_bytes(), mapped) << bytes;
  }
  EXPECT_EQ(cudasim_calls("cuMemUnmap"), unmapped);
}

TEST_F(Pool, AHitMapsAndAllocatesNothing) {
  start({"HBMSHIM_POOL=auto"});
  allocate(1);
  settled_pool();
  const auto slow_calls = [] {
    return cudasim_calls("cuMemAlloc") + cudasim_calls("cuMemFree") + cudasim_calls("cuMemMap");
  };
  const auto before = slow_calls();
  for (size_t bytes = 1; bytes <= 512 * kMiB; bytes *= 2) ASSERT_CU(cuMemFree(allocate(bytes)));
  EXPECT_EQ(slow_calls(), before);
}

TEST_F(Pool, HitsAndQueriesGoOnWhileAnotherThreadMaps) {
  start();
  const CUdeviceptr first = allocate(512);
  cudasim_block("cuMemCreate");
  auto mapping = on_thread([] { allocate(64 * kMiB); });
  EXPECT_TRUE(cudasim_wait_until_blocked("cuMemCreate", 1000 * kDeadline.count()));
  auto hits = on_thread([&] {
    CUcontext context = nullptr;
    MUST(cuMemFree(allocate(512)));
    MUST(cuPointerGetAttribute(&context, CU_POINTER_ATTRIBUTE_CONTEXT, first));
    MUST(cuMemGetAddressRange(nullptr, nullptr, first));
    write_word(first, 1);
  });
  EXPECT_TRUE(is_done(hits, kDeadline));
  cudasim_unblock("cuMemCreate");
  hits.get();
  mapping.get();
}

TEST_F(Pool, KeepsWhatItGotWhenTheDriverRefusesMore) {
  start({"HBMSHIM_POOL=auto"});
  cudasim_fail_from("cuMemCreate", 50, CUDA_ERROR_OUT_OF_MEMORY);
  allocate(1);
  EXPECT_GE(settled_pool(), 90 * kMiB);
  EXPECT_LE(cudasim_faults_fired(), 5U) << "the keeper keeps trying";
  EXPECT_TRUE(in_pool(allocate(64 * kMiB)));
  EXPECT_CU(try_allocate(512 * kMiB));
}

TEST_F(Pool, GrownChunksLeaveWhenIdle) {
  start();
  const CUdeviceptr kept = allocate(8 * kMiB);
  stamp(kept, 8 * kMiB, 1);
  ASSERT_CU(cuMemFree(allocate(256 * kMiB)));
  EXPECT_TRUE(eventually([] { return mapped_bytes() == 8 * kMiB; }));
  EXPECT_TRUE(has_stamp(kept, 8 * kMiB, 1));
}

}  // namespace
}  // namespace hbmshim::test
