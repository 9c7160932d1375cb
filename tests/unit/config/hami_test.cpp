#include <gtest/gtest.h>

#include "tests/unit/config/environment_test.h"

namespace hbmshim::config {
namespace {

using Hami = EnvironmentTest;

TEST_F(Hami, APodsVariablesGiveTheLimitTheGroupAndTheFolder) {
  const Loaded loaded = load_with({"CUDA_DEVICE_MEMORY_LIMIT_0=4096m", "CUDA_DEVICE_SM_LIMIT=0",
                                   "CUDA_DEVICE_MEMORY_SHARED_CACHE=/usr/local/vgpu/1f.cache"});
  EXPECT_EQ(loaded.settings, (Settings{.limit = {{{.ordinal = 0, .bytes = gibibytes(4)}}, true},
                                       .group = "container",
                                       .group_is_shared = true,
                                       .runtime_dir = "/usr/local/vgpu"}));
  EXPECT_EQ(loaded.errors, Strings{});
  EXPECT_EQ(loaded.warnings, Strings{});
}

TEST_F(Hami, ZeroSetsNothing) {
  EXPECT_EQ(load_with({"CUDA_DEVICE_MEMORY_LIMIT=0", "CUDA_DEVICE_MEMORY_LIMIT_0=0m"}).settings, Settings{});
  const Limit limit = load_with({"CUDA_DEVICE_MEMORY_LIMIT=2G", "CUDA_DEVICE_MEMORY_LIMIT_0=0",
                                 "CUDA_DEVICE_MEMORY_LIMIT_12=1048576k"})
                          .settings.limit;
  EXPECT_EQ(limit.bytes_for(0, "", gibibytes(80)), gibibytes(2));
  EXPECT_EQ(limit.bytes_for(12, "", gibibytes(80)), gibibytes(1));
}

TEST_F(Hami, MistakesAreReported) {
  const Loaded loaded = load_with({"CUDA_DEVICE_MEMORY_LIMIT_1=4x", "CUDA_DEVICE_MEMORY_LIMIT_A=4g"});
  EXPECT_EQ(
      loaded.errors,
      Strings{
          "CUDA_DEVICE_MEMORY_LIMIT_1: cannot read '4x'; expected a size (4096m, 20g), or 0 for no limit"});
  EXPECT_EQ(loaded.warnings,
            Strings{"CUDA_DEVICE_MEMORY_LIMIT_A is ignored, since it does not end in a device's number"});
}

TEST_F(Hami, OurOwnVariablesWin) {
  const Loaded loaded = load_with({"CUDA_DEVICE_MEMORY_LIMIT=2g", "HBMSHIM_LIMIT=3G"});
  EXPECT_EQ(loaded.settings.limit, on_every_device(gibibytes(3)));
  EXPECT_TRUE(loaded.settings.group.starts_with("job-")) << loaded.settings.group;
  EXPECT_EQ(loaded.warnings, Strings{"CUDA_DEVICE_MEMORY_LIMIT is ignored, since HBMSHIM_LIMIT is set"});

  EXPECT_EQ(load_with({"CUDA_DEVICE_MEMORY_LIMIT=2g", "CUDA_DEVICE_MEMORY_SHARED_CACHE=/vgpu/a",
                       "HBMSHIM_GROUP=mine", "HBMSHIM_RUNTIME_DIR=/mine"})
                .settings,
            (Settings{.limit = from_hami(gibibytes(2)),
                      .group = "mine",
                      .group_is_shared = true,
                      .runtime_dir = "/mine"}));
}

TEST_F(Hami, TheLimitOverridesTheNamedFile) {
  const std::string named = folder_.write("job.conf", "limit = 3G\n");
  EXPECT_EQ(load_with({"CUDA_DEVICE_MEMORY_LIMIT=2g", "HBMSHIM_CONFIG=" + named}).settings.limit,
            from_hami(gibibytes(2)));
}

TEST_F(Hami, TheCacheFileMayBeInAnyFolder) {
  EXPECT_EQ(load_with({"CUDA_DEVICE_MEMORY_SHARED_CACHE=/a.cache"}).settings.runtime_dir, "/");
  EXPECT_EQ(load_with({"CUDA_DEVICE_MEMORY_SHARED_CACHE=a.cache"}).settings.runtime_dir, ".");
}

TEST_F(Hami, AComputeLimitGetsAWarning) {
  EXPECT_EQ(load_with({"CUDA_DEVICE_SM_LIMIT=50", "CUDA_DEVICE_SM_LIMIT_0=100", "CUDA_DEVICE_SM_LIMIT_1=30%",
                       "CUDA_DEVICE_SM_LIMIT_2=100%"})
                .warnings,
            (Strings{"CUDA_DEVICE_SM_LIMIT is not enforced; hbmshim limits memory only",
                     "CUDA_DEVICE_SM_LIMIT_1 is not enforced; hbmshim limits memory only"}));
}

}  // namespace
}  // namespace hbmshim::config
