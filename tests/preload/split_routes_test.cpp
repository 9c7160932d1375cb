// Everybody who can be short of memory gets the holes.
#include "tests/preload/support/holes.h"

namespace hbmshim::test {
namespace {

constexpr size_t kWanted = 64 * kMiB;

template <Route kRoute>
CUresult take_by() {
  return Hoard().take(kRoute, kWanted) ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

struct Taker {
  const char* name;
  CUresult (*call)();
};

const Taker kTakers[] = {
    {"Pitched", take_by<kPitched>},
    {"Physical", take_by<kPhysical>},
    {"StreamOrdered", take_by<kAsync>},
    {"OwnPool", take_by<kOwnPool>},
    {"CapturedGraph", take_by<kCapturedGraph>},
    {"GraphNode", take_by<kGraphNode>},
    {"Array", take_by<kFlatArray>},
    {"Mipmap", take_by<kMipmap>},
    {"Module", [] { return Kernels().status(); }},
    {"StackLimit", [] { return cuCtxSetLimit(CU_LIMIT_STACK_SIZE, 5 * kKiB); }},
    {"Context",
     [] {
       CUcontext context = nullptr;
       return cuCtxCreate(&context, nullptr, 0, 0);
     }},
    {"Growable",
     [] {
       new_growable(kGiB, kWanted);
       return CUDA_SUCCESS;
     }},
    {"Window",
     [] {
       new_window(kWanted);
       return CUDA_SUCCESS;
     }},
};

using HolesServe = HolesWith<Taker>;

TEST_P(HolesServe, OnAFullCard) {
  begin(Bound::kCard);
  fragment();
  EXPECT_CU(GetParam().call());
  EXPECT_FALSE(split_chunks().empty());
  EXPECT_TRUE(are_intact());
}

// What the driver takes by itself can only be made up for afterwards.
TEST_P(HolesServe, AtAFullLimit) {
  begin(Bound::kGroup);
  fragment();
  EXPECT_CU(GetParam().call());
  EXPECT_TRUE(eventually([&] { return cudasim_card_bytes(0) <= limit() && are_intact(); }));
  EXPECT_FALSE(split_chunks().empty());
}

INSTANTIATE_TEST_SUITE_P(, HolesServe, testing::ValuesIn(kTakers), kByName);

using HopelessRequest = HolesWith<Bounded>;

TEST_P(HopelessRequest, InStreamOrderSplitsNothing) {
  begin(GetParam().bound);
  CUstream stream = new_stream();
  fragment();
  CUdeviceptr block = 0;
  EXPECT_CU_EQ(cuMemAllocAsync(&block, 300 * kGiB, stream), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_TRUE(split_chunks().empty());
}

INSTANTIATE_TEST_SUITE_P(, HopelessRequest, testing::ValuesIn(kBounds), kByName);

TEST_F(Holes, ServeAStreamOnAFullCard) {
  begin(Bound::kCard);
  fragment();
  new_stream();
  EXPECT_FALSE(split_chunks().empty());
}

TEST_F(Holes, ServeManagedMemoryAtAFullLimit) {
  begin(Bound::kGroup);
  fragment();
  allocate_managed(kLarge);
  EXPECT_LE(cudasim_card_bytes(0) + kLarge, limit());
  EXPECT_TRUE(are_intact());
}

// The launch that is short of memory must not be a call that the move waits for.
TEST_F(Holes, ServeTheStacksOfAKernel) {
  begin(Bound::kCard, {}, 80 * kChunk);
  const Kernels kernels;
  fill();
  keep(0b1);
  const CUdeviceptr result = page(0) + 4;
  ASSERT_CU(kernels.big_stack(result));
  EXPECT_EQ(read_word(result), Kernels::kBigStackResult);
  EXPECT_TRUE(are_intact());
}

using HolesOfANeighbour = HolesWith<Bounded>;

TEST_P(HolesOfANeighbour, ServeAProcessThatAsks) {
  begin(GetParam().bound);
  fragment();
  Puppet other;
  other.run("start");
  EXPECT_CU(other.attempt("allocate", {kLarge}));
  EXPECT_CU_EQ(other.attempt("allocate", {kLarge}), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_TRUE(eventually([&] { return are_intact(); }));
}

INSTANTIATE_TEST_SUITE_P(, HolesOfANeighbour, testing::ValuesIn(kBounds), kByName);

TEST_F(Holes, ServeANeighboursContextThatFailsWithAnUnknownError) {
  begin(Bound::kCard);
  CUarray ballast = nullptr;
  const CUDA_ARRAY_DESCRIPTOR shape{4096, 2048, CU_AD_FORMAT_FLOAT, 1};
  ASSERT_CU(cuArrayCreate(&ballast, &shape));
  fragment();
  ASSERT_CU(cuArrayDestroy(ballast));
  ASSERT_EQ(driver_free(), 32 * kMiB);
  Puppet other;
  EXPECT_CU(other.attempt("start"));
  EXPECT_TRUE(eventually([&] { return are_intact(); }));
}

TEST_F(Holes, GoBackUnderALoweredLimit) {
  begin(Bound::kGroup);
  fragment();
  const size_t lowered = limit() - kLarge;
  output_of({COMMAND, "limit", "team", std::to_string(lowered)}, {kWithoutShim});
  EXPECT_TRUE(eventually([&] { return cudasim_card_bytes(0) <= lowered && are_intact(); }));
  let_keeper_run();
  EXPECT_GT(cudasim_card_bytes(0), lowered - kChunk);
  EXPECT_LE(cudasim_card_peak(0), limit());
}

TEST_F(Holes, AreUsedBeforeTheHost) {
  begin(Bound::kGroup, {"HBMSHIM_SPILL=128M"});
  fragment();
  ASSERT_TRUE(eventually([] { return stats_of().spilled_bytes == 0; }));
  allocate(kLarge);
  EXPECT_EQ(stats_of().spilled_bytes, 0U);
  EXPECT_TRUE(are_intact());
}

}  // namespace
}  // namespace hbmshim::test
