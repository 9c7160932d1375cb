// The holes in chunks are taken back when memory is short: how many, which, and what becomes of the pieces.
#include <random>

#include "tests/preload/support/holes.h"

namespace hbmshim::test {
namespace {

using Chunks = std::vector<size_t>;

TEST_F(ShimTest, HalfOfTheRoomCanBeHadWhenOneBlockInFourIsKept) {
  constexpr size_t kBlock = 6 * kMiB;
  start({"CUDASIM_DEVICES=16G", "HBMSHIM_POOL=auto"});
  leave_free(2 * kGiB);  // or the simulator would copy for seconds
  const std::vector<CUdeviceptr> blocks = allocate_all(kBlock);
  for (uint32_t i = 0; i < blocks.size(); ++i) {
    if (i % 4 == 0) {
      stamp(blocks[i], kBlock, i);
    } else {
      ASSERT_CU(cuMemFree(blocks[i]));
    }
  }
  EXPECT_CU(try_allocate(kGiB));
  for (uint32_t i = 0; i < blocks.size(); i += 4) EXPECT_TRUE(has_stamp(blocks[i], kBlock, i)) << i;
}

class Filling : public Holes {
 protected:
  // Returns how many of the allocations had to split chunks.
  int steps_to_fill(size_t chunks, Pages live) {
    begin(Bound::kCard, {}, chunks * kChunk);
    fill();
    keep(live);
    int steps = 0;
    for (size_t pauses = 0; try_allocate(kChunk) == CUDA_SUCCESS;)
      steps += std::exchange(pauses, logged("device 0: split ")) != logged("device 0: split ") ? 1 : 0;
    EXPECT_LT(reported_free(), kChunk);
    EXPECT_TRUE(are_intact());
    return steps;
  }
};

// In steps of the smallest size, it would take 14.
TEST_F(Filling, TakesTheHolesInEverLargerSteps) { EXPECT_LE(steps_to_fill(40, 0b1), 8); }

// Each step begins with seven chunks that go by way of the host. Doubling what was freed would take three.
TEST_F(Filling, TakesTheHolesOfFullChunksInFewerSteps) { EXPECT_LE(steps_to_fill(80, 0b0111'1111), 2); }

class Splitting : public HolesWith<Bounded> {
 protected:
  void SetUp() override {
    Holes::SetUp();
    begin(GetParam().bound);
  }

  void TearDown() override {
    if (GetParam().bound == Bound::kGroup) {
      EXPECT_LE(cudasim_card_peak(0), limit());
      EXPECT_TRUE(eventually([&] { return charged() == cudasim_card_bytes(0); }));
    }
    EXPECT_EQ(cudasim_live().host_handle_bytes, 0U);
    Holes::TearDown();
  }
};

TEST_P(Splitting, NeedsNoFreeByte) {
  fragment();
  ASSERT_EQ(GetParam().bound == Bound::kCard ? driver_free() : limit() - cudasim_card_bytes(0), 0U);
  const CUdeviceptr large = allocate(kLarge);
  stamp(large, kLarge, 1);
  EXPECT_TRUE(are_intact());
  EXPECT_TRUE(has_stamp(large, kLarge, 1));
  EXPECT_GT(logged("device 0: split "), 0U);
}

TEST_P(Splitting, KeepsEveryByteOfSmallBlocks) {
  fill();
  keep(Pages().set().reset(2), 0, 1);
  std::vector<std::pair<CUdeviceptr, std::string>> small;
  for (const size_t bytes : {size_t{1}, size_t{700}, 300 * kKiB + 3, kMiB}) {
    std::string contents(bytes, 0);
    for (size_t i = 0; i < bytes; ++i) contents[i] = static_cast<char>((i + bytes) % 251);
    small.emplace_back(allocate(bytes), contents);
    ASSERT_CU(cuMemcpyHtoD(small.back().first, contents.data(), bytes));
  }
  keep({}, 0, 1);
  keep(kTwoRuns);
  allocate(kLarge);
  for (const auto& [block, contents] : small) {
    std::string found(contents.size(), 0);
    ASSERT_CU(cuMemcpyDtoH(found.data(), block, found.size()));
    EXPECT_TRUE(found == contents) << contents.size();
    EXPECT_EQ(handle_bytes(block), kPage);
  }
}

TEST_P(Splitting, DoesNotHappenWhileThereIsAnotherWay) {
  fragment();
  keep({}, 0, 2);
  allocate(3 * kPage);
  allocate(kChunk);
  EXPECT_EQ(split_chunks(), Chunks{});
}

TEST_P(Splitting, DoesNotHappenForARequestThatCannotFit) {
  fragment();
  size_t total = 0;
  ASSERT_CU(cuDeviceTotalMem(&total, 0));
  // On a card, what others hold may be managed pages that the driver would evict.
  const size_t too_much =
      GetParam().bound == Bound::kCard ? total - kContext - kChunk : reported_free() + kChunk;
  EXPECT_CU_EQ(try_allocate(too_much), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_EQ(split_chunks(), Chunks{});
}

TEST_P(Splitting, TakesTheEmptiestChunksAndNoMoreThanItNeeds) {
  fill();
  keep(0b0101'0101);
  for (const size_t chunk : {3, 7, 12}) keep(0b0001'0000, chunk, chunk + 1);
  allocate(2 * kChunk);
  EXPECT_EQ(split_chunks(), (Chunks{3, 7, 12}));
  EXPECT_TRUE(are_intact());
}

TEST_P(Splitting, GivesAllThatIsCalledFree) {
  fill();
  keep(0b0101'0101);
  const size_t free = reported_free();
  EXPECT_EQ(free, kRoom / 2);
  EXPECT_CU(try_allocate(free));
  EXPECT_EQ(reported_free(), 0U);
  EXPECT_TRUE(are_intact());
}

TEST_P(Splitting, SplitsPiecesAgain) {
  fill();
  keep(0b0111'1100);
  allocate(reported_free());
  ASSERT_EQ(handle_bytes(page(0, 2)), 5 * kPage);
  keep(0b0100'1100);
  EXPECT_CU(try_allocate(kLarge));
  EXPECT_EQ(handle_bytes(page(0, 2)), 2 * kPage);
  EXPECT_EQ(handle_bytes(page(0, 6)), kPage);
  EXPECT_TRUE(are_intact());
}

TEST_P(Splitting, AHoleInAPieceServesABlockWithoutAMove) {
  fill();
  keep(0b0111'1100);
  allocate(reported_free());
  free_block(page(5, 3));
  const auto copies = cudasim_calls("cuMemcpyDtoDAsync");
  EXPECT_EQ(allocate(kPage), page(5, 3));
  EXPECT_EQ(cudasim_calls("cuMemcpyDtoDAsync"), copies);
}

TEST_P(Splitting, EndsInWholeChunksWhenThePiecesAreFree) {
  fragment();
  ASSERT_CU(cuMemFree(allocate(reported_free())));
  ASSERT_EQ(split_chunks().size(), kRoom / kChunk);
  free_all();
  EXPECT_TRUE(eventually([] { return mapped_bytes() == 0; }));

  const std::vector<CUdeviceptr> again = allocate_all(kPage);
  ASSERT_EQ(again.size(), kRoom / kPage);
  for (const CUdeviceptr block : again) ASSERT_EQ(handle_bytes(block), kChunk);
}

// The driver gives each of these blocks whole pages, and refuses one only if there are too few.
TEST_P(Splitting, UnderChurnRefusesOnlyWhatTheDriverWould) {
  fill();
  free_all();
  struct Block {
    CUdeviceptr address;
    size_t bytes;
    size_t pages;
    uint32_t seed;
  };
  std::vector<Block> live;
  size_t free_pages = kRoom / kPage;
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): a failure should repeat
  for (uint32_t step = 0; step < 400; ++step) {
    const size_t pages = 1 + random() % (random() % 4 == 0 ? 24 : 4);
    Block block{0, pages * kPage - random() % kMiB, pages, step};
    const bool fits = pages <= free_pages;
    ASSERT_CU_EQ(cuMemAlloc(&block.address, block.bytes), fits ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY)
        << step;
    if (fits) {
      stamp(block.address, block.bytes, block.seed);
      live.push_back(block);
      free_pages -= pages;
    }
    for (int frees = fits ? 0 : 3; frees > 0 && !live.empty(); --frees) {
      std::swap(live[random() % live.size()], live.back());
      block = live.back();
      live.pop_back();
      ASSERT_TRUE(has_stamp(block.address, block.bytes, block.seed)) << step;
      ASSERT_CU(cuMemFree(block.address));
      free_pages += block.pages;
    }
    ASSERT_EQ(reported_free(), free_pages * kPage) << step;
  }
  EXPECT_GT(logged("device 0: split "), 5U);
  for (const Block& block : live) EXPECT_TRUE(has_stamp(block.address, block.bytes, block.seed));
}

INSTANTIATE_TEST_SUITE_P(, Splitting, testing::ValuesIn(kBounds), kByName);

TEST_F(Holes, TheEndOfAContextReleasesThePieces) {
  begin(Bound::kCard);
  fragment();
  allocate(kLarge);
  ASSERT_CU(cuDevicePrimaryCtxRelease(0));
  EXPECT_EQ(cudasim_live().handles, 0U);
  EXPECT_EQ(cudasim_card_bytes(0), 0U);
}

}  // namespace
}  // namespace hbmshim::test
