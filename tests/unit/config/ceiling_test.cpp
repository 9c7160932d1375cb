#include <gtest/gtest.h>
#include <unistd.h>

#include "tests/unit/config/environment_test.h"

namespace hbmshim::config {
namespace {

class Ceiling : public EnvironmentTest {
 protected:
  std::string uid_ = std::to_string(geteuid());
  std::string file_ = folder_.write("system.conf", "limit = 8G\n");
};

TEST_F(Ceiling, HoldsForTheUserWithoutAnyEnvironment) {
  const Loaded loaded = load_with({});
  EXPECT_EQ(loaded.settings, (Settings{.ceiling = on_every_device(gibibytes(8)), .group = "user-" + uid_}));
  EXPECT_EQ(loaded.warnings, Strings{});
}

TEST_F(Ceiling, OverridesEveryWayAroundIt) {
  const std::string named = folder_.write("job.conf", "runtime_dir = /mine\n");
  const Loaded loaded =
      load_with({"HBMSHIM_CONFIG=" + named, "HBMSHIM_GROUP=mine", "HBMSHIM_DISABLE=1", "HBMSHIM_LIMIT=1=9G"});
  EXPECT_EQ(loaded.errors, Strings{});
  EXPECT_EQ(loaded.settings, (Settings{.limit = {{{.ordinal = 1, .bytes = gibibytes(9)}}},
                                       .ceiling = on_every_device(gibibytes(8)),
                                       .group = "user-" + uid_,
                                       .config_file = named}));
  const std::string reason = " is ignored, since " + file_ + " sets a limit";
  EXPECT_EQ(loaded.warnings,
            (Strings{"the group 'mine'" + reason, "the runtime folder '/mine'" + reason,
                     "the setting disable" + reason, "the limit is lowered to the one in " + file_}));
}

TEST_F(Ceiling, TheFileNamesTheGroupAndAFolderForEachUser) {
  folder_.write("system.conf", "limit = 8G\ngroup = all\nruntime_dir = /run/gpu/%u\n");
  const Loaded loaded = load_with({"CUDA_DEVICE_MEMORY_LIMIT=2g", "CUDA_DEVICE_MEMORY_SHARED_CACHE=/vgpu/a"});
  EXPECT_EQ(loaded.settings, (Settings{.limit = from_hami(gibibytes(2)),
                                       .ceiling = on_every_device(gibibytes(8)),
                                       .group = "all",
                                       .runtime_dir = "/run/gpu/%u"}));
  EXPECT_EQ(loaded.warnings, Strings{});
}

TEST_F(Ceiling, NoneDoesNotLiftIt) {
  EXPECT_EQ(load_with({"HBMSHIM_LIMIT=none"}).settings.ceiling, on_every_device(gibibytes(8)));
}

TEST_F(Ceiling, DisableDoesNotHideAFileThatMayMeanOne) {
  for (const char* text : {"limit = 8GG\n", "limt = 8G\n", "limit 8G\n", "limit =\n"}) {
    folder_.write("system.conf", text);
    EXPECT_EQ(load_with({"HBMSHIM_DISABLE=1"}).errors.size(), 1U) << text;
  }
}

TEST_F(Ceiling, AFileWithoutALimitFixesNothing) {
  folder_.write("system.conf", "limit = none\ngroup = all\nruntime_dir = /run/gpu\n");
  EXPECT_EQ(load_with({"HBMSHIM_GROUP=mine", "HBMSHIM_RUNTIME_DIR=/mine", "HBMSHIM_DISABLE=1"}).settings,
            (Settings{.disable = true, .group = "mine", .runtime_dir = "/mine"}));
}

}  // namespace
}  // namespace hbmshim::config
