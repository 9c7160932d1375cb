// With others on the card, idle memory is in nobody's way and misleads nobody.
#include <csignal>
#include <regex>

#include "shim/meeting/request.h"
#include "tests/preload/support/shim_test.h"

namespace hbmshim::test {
namespace {

class SharedCard : public ShimTest {
 protected:
  void SetUp() override {
    ShimTest::SetUp();
    set({"CUDASIM_DEVICES=8G", "HBMSHIM_POOL=auto"});
  }

  static uint64_t free_for(Puppet& puppet) {
    puppet.run("card_size");
    return puppet.reply().at(2);
  }

  static constexpr size_t kTwoContexts = 132 * kMiB;
};

TEST_F(SharedCard, JobsWithALimitMapNothingAheadBesideEachOther) {
  Puppet first({"HBMSHIM_LIMIT=3G"});
  first.run("start");
  first.run("allocate", {100 * kMiB});
  ASSERT_TRUE(eventually([&] { return first.run("mapped") > 2 * kGiB; }));
  start({"HBMSHIM_LIMIT=3G"});
  allocate(100 * kMiB);
  EXPECT_LE(settled_pool(), 104 * kMiB);
  EXPECT_TRUE(eventually([&] { return first.run("mapped") <= 104 * kMiB; }));
}

TEST_F(SharedCard, IsAssumedWhereNvmlHasNoFigures) {
  start({"CUDASIM_NVML_NO_FIGURES=1"});
  MUST(cuMemFree(allocate(kGiB)));
  EXPECT_EQ(mapped_bytes(), 0U);
  EXPECT_EQ(settled_pool(), 0U);
}

TEST_F(SharedCard, AutoKeepsOnlyThePeakOnceThatHasSettled) {
  start();
  allocate(256 * kMiB);
  MUST(cuMemFree(allocate(kGiB)));
  ASSERT_TRUE(eventually([] { return mapped_bytes() > 7 * kGiB; }));
  EXPECT_TRUE(eventually([] { return mapped_bytes() <= kGiB + 256 * kMiB; }));
  EXPECT_EQ(settled_pool(), kGiB + 256 * kMiB);

  Puppet stranger({kWithoutShim});
  stranger.run("start");
  EXPECT_TRUE(eventually([] { return mapped_bytes() == 256 * kMiB; }));
}

struct Stranger {
  const char* name;
  Settings own;
  bool has_shim;
};
class BesideAStranger : public SharedCard, public testing::WithParamInterface<Stranger> {};

TEST_P(BesideAStranger, FreedMemoryIsBackBeforeTheFreeReturns) {
  Puppet stranger({GetParam().has_shim ? "HBMSHIM_RUNTIME_DIR=" + path("other") : kWithoutShim});
  stranger.run("start");
  start(GetParam().own);
  for (int turn = 0; turn < 3; ++turn) {
    MUST(cuMemFree(allocate(5 * kGiB)));
    ASSERT_EQ(mapped_bytes(), 0U);
    stranger.run("free", {stranger.run("allocate", {5 * kGiB})});
  }
}

INSTANTIATE_TEST_SUITE_P(, BesideAStranger,
                         testing::Values(Stranger{"WithoutTheShim", {}, false},
                                         Stranger{"InAnotherContainer", {}, true},
                                         Stranger{"UnderALimit", {"HBMSHIM_LIMIT=6G"}, false},
                                         Stranger{"WhenGrowing", {"HBMSHIM_POOL=grow"}, false}),
                         kByName);

TEST_F(SharedCard, ManySmallerFreesAddUpToALargeOne) {
  Puppet stranger({kWithoutShim});
  stranger.run("start");
  start();
  std::vector<CUdeviceptr> cache(200);
  for (CUdeviceptr& block : cache) block = allocate(20 * kMiB);
  for (const CUdeviceptr block : cache) MUST(cuMemFree(block));
  EXPECT_LE(mapped_bytes(), 32 * kMiB);
}

TEST_F(SharedCard, AnExplicitPoolIsKeptBesideAStranger) {
  Puppet stranger({kWithoutShim});
  stranger.run("start");
  start({"HBMSHIM_POOL=2G"});
  MUST(cuMemFree(allocate(kGiB)));
  EXPECT_EQ(settled_pool(), 2 * kGiB);
}

TEST_F(SharedCard, WhatANeighbourWouldGiveBackCountsAsFreeAtOnce) {
  Puppet other;
  other.run("start");
  start({"HBMSHIM_POOL=6G"});
  const CUdeviceptr kept = allocate(2 * kMiB);
  settled_pool();
  const size_t all = 8 * kGiB - kTwoContexts;
  EXPECT_NEAR(free_for(other), all, 4 * kMiB);
  const CUdeviceptr block = allocate(4 * kGiB);
  EXPECT_NEAR(free_for(other), all - 4 * kGiB, 4 * kMiB);
  MUST(cuMemFree(block));
  EXPECT_NEAR(free_for(other), all, 4 * kMiB);
  EXPECT_CU(other.attempt("allocate", {free_for(other) - 2 * kMiB}));
  MUST(cuMemFree(kept));
}

TEST_F(SharedCard, AHolderThatGoesOnGetsItsFullTimeAgain) {
  Puppet holder({"CUDASIM_DEVICES=80G", "HBMSHIM_POOL=95%"});
  holder.run("start");
  holder.run("allocate", {kMiB});
  ASSERT_TRUE(eventually([&] { return holder.run("mapped") > 70 * kGiB; }));
  holder.run("slow_down_release", {20});
  start({"CUDASIM_DEVICES=80G"});
  holder.stop();
  const size_t bytes = driver_free() + 512 * kMiB;
  for (int i = 0; i < 2; ++i) ASSERT_CU_EQ(try_allocate(bytes), CUDA_ERROR_OUT_OF_MEMORY);
  holder.signal(SIGCONT);
  EXPECT_CU(try_allocate(bytes));
}

TEST_F(SharedCard, AStoppedHolderIsNamedAndNotCountedOn) {
  Puppet holder({"HBMSHIM_POOL=6G"});
  holder.run("start");
  holder.run("free", {holder.run("allocate", {6 * kGiB})});
  // Alone on the card, it leaves its figures to the keeper's next round.
  ASSERT_TRUE(eventually([&] { return meeting::read_all_seats(path("run")).at(0).record.unused.idle > 0; }));
  holder.stop();
  Puppet other;
  other.run("start");
  EXPECT_LT(free_for(other), 2 * kGiB);
  EXPECT_CU_EQ(other.attempt("allocate", {4 * kGiB}), CUDA_ERROR_OUT_OF_MEMORY);

  const std::string pid = std::to_string(holder.pid());
  EXPECT_EQ(
      logged("no answer from pid " + pid + " of uid " + std::to_string(geteuid()) + ", which is stopped"),
      1U);
  const std::string status = output_of({COMMAND, "status"}, {kWithoutShim, kCommandsDriver});
  EXPECT_NE(status.find("Process " + pid + " is stopped"), std::string::npos) << status;
  const std::string checkup =
      output_of({COMMAND, "doctor", "--no-self-test"}, {kWithoutShim, kCommandsDriver});
  EXPECT_NE(checkup.find("pid " + pid + " of uid"), std::string::npos) << checkup;

  holder.signal(SIGCONT);
  EXPECT_CU(other.attempt("allocate", {4 * kGiB}));
}

TEST_F(SharedCard, ARefusalDoesNotAskThoseWhoHaveNothingToGive) {
  Puppet full({"HBMSHIM_POOL=grow"});
  full.run("start");
  full.run("allocate", {6 * kGiB});
  meeting::Neighbours onlooker(path("run"), {kFirstCard, 8 * kGiB});
  ASSERT_TRUE(eventually([&] {
    return meeting::Request(onlooker, meeting::Request::To::kCard, meeting::Offer::kIdleChunks)
               .is_answered() &&
           meeting::Request(onlooker, meeting::Request::To::kCard, meeting::Offer::kHoles).is_answered();
  }));
  full.stop();
  start();
  EXPECT_CU_EQ(try_allocate(4 * kGiB), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_EQ(logged("no answer"), 0U);
}

TEST_F(SharedCard, StatusListsEveryProcessOnTheCard) {
  Puppet plain({kWithoutShim});
  Puppet unlimited;
  Puppet limited({"HBMSHIM_LIMIT=2G", "HBMSHIM_GROUP=team"});
  for (Puppet* puppet : {&plain, &unlimited, &limited}) {
    puppet->run("start");
    puppet->run("allocate", {512 * kMiB});
  }
  const auto has_row = [](const Puppet& puppet, const std::string& rest) {
    const std::regex row(" " + std::to_string(puppet.pid()) + " +\\S+ +" + rest + "  .*puppet\n");
    return eventually([&] {
      return std::regex_search(output_of({COMMAND, "status"}, {kWithoutShim, kCommandsDriver}), row);
    });
  };
  EXPECT_TRUE(has_row(plain, "576 +- +- +- +no shim"));
  EXPECT_TRUE(has_row(unlimited, "578 +0 +- +- +running"));
  EXPECT_TRUE(has_row(limited, "578 +0 +2048 +team +running"));
  const std::string metrics = output_of({COMMAND, "metrics"}, {kWithoutShim, kCommandsDriver});
  EXPECT_TRUE(
      std::regex_search(metrics, std::regex("card_process_held_bytes.*pid=\"" + std::to_string(plain.pid()) +
                                            "\",seat=\"\",user=\"[^\"]+\". 603979776\n")))
      << metrics;
}

}  // namespace
}  // namespace hbmshim::test
