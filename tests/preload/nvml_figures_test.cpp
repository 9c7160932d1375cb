// Inside a job, NVML's figures are those that it would see without the shim.
#include "tests/preload/support/nvml_figures.h"
#include "tests/preload/support/quota_test.h"

namespace hbmshim::test {
namespace {

using Figures = std::vector<uint64_t>;

struct NvmlCase {
  const char* name;
  Settings settings;
  size_t lists;  // that show the process
  uint64_t pid_offset = 0;
};
using NvmlFigures = ShimTestWith<NvmlCase>;

TEST_P(NvmlFigures, FollowEachAllocationAndLeaveOutTheRestOfThePool) {
  set({"CUDASIM_DEVICES=8G", "HBMSHIM_POOL=auto"});
  Puppet job(GetParam().settings);
  const auto expect_used = [&](size_t bytes) {
    job.run("nvml_used");
    EXPECT_EQ(job.reply(), Figures(2, kContext + bytes));
    job.run("nvml_used_by", {job.pid() + GetParam().pid_offset});
    EXPECT_EQ(job.reply(), Figures(GetParam().lists, kContext + bytes));
  };
  job.run("start");
  job.run("allocate", {2 * kMiB});
  expect_used(2 * kMiB);
  ASSERT_TRUE(eventually([&] { return job.run("mapped") >= kGiB; }));
  expect_used(2 * kMiB);
  const uint64_t block = job.run("allocate", {502 * kMiB});
  expect_used(504 * kMiB);
  job.run("free", {block});
  expect_used(2 * kMiB);
}

INSTANTIATE_TEST_SUITE_P(
    , NvmlFigures,
    testing::Values(
        NvmlCase{"Auto", {}, 4}, NvmlCase{"UnderALimit", {"HBMSHIM_LIMIT=2G"}, 4},
        NvmlCase{"Drawing", {"CUDASIM_NVML_GRAPHICS=1"}, 8},
        NvmlCase{"UnderMps", {"CUDASIM_MPS=1", "HBMSHIM_POOL=2G"}, 4},
        NvmlCase{"InAContainer", {"CUDASIM_NVML_PID_OFFSET=100000"}, 4, 100000},
        NvmlCase{"WithWideEntries", {"LD_LIBRARY_PATH=" SIMULATOR_FOLDER "/535.54:" SIMULATOR_FOLDER}, 3}),
    kByName);

TEST_F(ShimTest, NvmlShowsAMonitorWithoutAContextWhatOthersUse) {
  set({"CUDASIM_DEVICES=8G"});
  Puppet plain({kWithoutShim});
  Puppet pooled({"HBMSHIM_POOL=4G"});
  for (Puppet* puppet : {&plain, &pooled}) {
    puppet->run("start");
    puppet->run("allocate", {100 * kMiB});
  }
  ASSERT_TRUE(eventually([&] { return pooled.run("mapped") == 4 * kGiB; }));
  EXPECT_TRUE(eventually([&] { return nvml_used_by(pooled.pid()) == Figures(4, kContext + 100 * kMiB); }));
  EXPECT_EQ(nvml_used_by(plain.pid()), Figures(4, 164 * kMiB));
  EXPECT_EQ(nvml_used(), Figures(2, kContext + 264 * kMiB));

  plain.run("nvml_used_by", {static_cast<uint64_t>(pooled.pid())});
  EXPECT_EQ(plain.reply(), Figures(4, kContext + 4 * kGiB)) << "outside, the pool shows";
}

TEST_F(ShimTest, NvmlKeepsAMissingFigureMissing) {
  start({"CUDASIM_NVML_NO_FIGURES=1", "HBMSHIM_POOL=512M"});
  allocate(1);
  settled_pool();
  EXPECT_EQ(nvml_used_by(getpid()), Figures(4, ~uint64_t{0}));
}

TEST_F(Quota, NvmlShowsAllThatIsUsedAboveALoweredLimit) {
  start({"HBMSHIM_POOL=auto"});
  allocate(kGiB);
  output_of({COMMAND, "limit", "team", "512M"}, {kWithoutShim});
  EXPECT_EQ(nvml_used(), Figures(2, kContext + kGiB));
  ASSERT_TRUE(settles_at(kContext + kGiB));
  EXPECT_EQ(lines_of(output_of({NVML_PROBE})), std::vector<std::string>(4, "512 1090 0"));
}

using NvmlOverhead = Quota;

TEST_F(NvmlOverhead, IsCurrentUnderALimit) {
  start({"HBMSHIM_POOL=off"});
  ASSERT_TRUE(settles_at(kContext));
  // It stands for a launch that loads code.
  const auto set_unseen = reinterpret_cast<decltype(&cuCtxSetLimit)>(driver_symbol("cuCtxSetLimit"));
  ASSERT_CU(set_unseen(CU_LIMIT_STACK_SIZE, 9 * kKiB));
  EXPECT_EQ(nvml_used(), Figures(2, kContext + 256 * kMiB));
}

}  // namespace
}  // namespace hbmshim::test
