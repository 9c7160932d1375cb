// Spilled memory that comes back to the card, and memory that a lowered limit sends to the host.
#include "tests/preload/support/swap_test.h"

namespace hbmshim::test {
namespace {

class Overflow : public Swap {
 protected:
  static constexpr size_t kPart = 20 * kMiB;

  void SetUp() override {
    Swap::SetUp();
    set({"HBMSHIM_GROUP=team", "HBMSHIM_SPILL=256M"});
  }

  // Blocks and the program's own handles, in turn.
  void take(size_t count) {
    for (size_t i = 0; i < count; ++i)
      stamp(parts_.emplace_back(i % 2 == 0 ? allocate(kPart) : OwnMapping(kPart).address), kPart, i);
  }
  [[nodiscard]] bool are_intact() const {
    return std::ranges::all_of(
        parts_, [&](const CUdeviceptr& part) { return has_stamp(part, kPart, &part - parts_.data()); });
  }
  static size_t on_host() { return cudasim_live().host_handle_bytes; }

  std::vector<CUdeviceptr> parts_;
};

TEST_F(Overflow, ComesBackWhenTheLimitIsRaised) {
  start({"HBMSHIM_LIMIT=160M"});
  take(10);
  EXPECT_GE(on_host(), 5 * kPart);
  EXPECT_EQ(stats_of().spilled_bytes, on_host());
  command({"limit", "team", "400M"});
  EXPECT_TRUE(eventually([] { return on_host() == 0 && stats_of().spilled_bytes == 0; })) << on_host();
  EXPECT_TRUE(are_intact());
}

TEST_F(Overflow, ComesBackWhenANeighbourEnds) {
  std::optional<Job> stranger(std::in_place, Settings{kWithoutShim}, 280 * kMiB);
  start();
  take(8);
  EXPECT_GT(on_host(), 0U);
  stranger.reset();
  EXPECT_TRUE(eventually([] { return on_host() == 0; })) << on_host();
  EXPECT_TRUE(are_intact());
}

TEST_F(Overflow, ALoweredLimitSendsTheExcessToTheHost) {
  start({"HBMSHIM_LIMIT=400M"});
  take(10);
  for (const size_t limit : {200, 100}) {
    command({"limit", "team", std::to_string(limit) + "M"});
    EXPECT_TRUE(eventually([&] { return cudasim_process_bytes(0) <= limit * kMiB; }))
        << cudasim_process_bytes(0);
    EXPECT_GT(cudasim_process_bytes(0), (limit - 45) * kMiB);
    EXPECT_TRUE(are_intact());
  }
  command({"limit", "team", "400M"});
  EXPECT_TRUE(eventually([] { return on_host() == 0; })) << on_host();
  EXPECT_TRUE(are_intact());
}

TEST_F(Overflow, StaysWithinTheSetting) {
  start({"HBMSHIM_LIMIT=400M", "HBMSHIM_SPILL=50M"});
  take(10);
  command({"limit", "team", "100M"});
  EXPECT_TRUE(eventually([] { return on_host() > 40 * kMiB; }));
  let_keeper_run();
  EXPECT_LE(on_host(), 50 * kMiB);
  CUmemGenericAllocationHandle handle = 0;
  EXPECT_CU_EQ(cuMemCreate(&handle, kPart, &kShareable, 0), CUDA_ERROR_OUT_OF_MEMORY);
}

TEST_F(Overflow, ASpilledHandleIsStillCalledDeviceMemory) {
  start({"HBMSHIM_LIMIT=80M"});
  const OwnMapping own(kPart);
  ASSERT_TRUE(cudasim_is_on_host(own.address));
  unsigned type = 0;
  CUmemAllocationProp properties{};
  MUST(cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, own.address));
  MUST(cuMemGetAllocationPropertiesFromHandle(&properties, own.handle));
  EXPECT_EQ(type, CU_MEMORYTYPE_DEVICE);
  EXPECT_EQ(properties.location.type, CU_MEM_LOCATION_TYPE_DEVICE);
  own.end();
  EXPECT_EQ(on_host() + stats_of().spilled_bytes, 0U);
}

TEST_F(Overflow, AJobWithoutRoomComesBackPartlyOnTheHost) {
  start();
  take(10);
  succeed(hbmshim_swap_out());
  std::optional<Job> stranger(std::in_place, Settings{kWithoutShim}, 280 * kMiB);
  EXPECT_TRUE(are_intact());
  EXPECT_GT(on_host(), 0U);
  stranger.reset();
  EXPECT_TRUE(eventually([] { return on_host() == 0; })) << on_host();
  EXPECT_TRUE(are_intact());
}

TEST_F(Overflow, AHandleThatIsLargerThanTheSettingWaitsForTheCard) {
  start({"HBMSHIM_SPILL=100M"});
  const OwnMapping own(kJob);
  stamp(own.address, kJob, 1);
  succeed(hbmshim_swap_out());
  std::optional<Job> stranger(std::in_place, Settings{kWithoutShim}, 200 * kMiB);
  auto checks = on_thread([&] { EXPECT_TRUE(has_stamp(own.address, kJob, 1)); });
  EXPECT_FALSE(is_done(checks, std::chrono::seconds(1)));
  EXPECT_EQ(on_host(), 0U);
  stranger.reset();
  checks.get();
}

}  // namespace
}  // namespace hbmshim::test
