#include <gtest/gtest.h>
#include <unistd.h>

#include "shim/config/accounts.h"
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

TEST_F(Ceiling, SwapForTheMachineCannotBeTurnedOffOrPutOff) {
  folder_.write("system.conf", "swap = 8G\nturn = 10s\n");
  const Loaded less = load_with({"HBMSHIM_SWAP=none", "HBMSHIM_TURN=1h", "HBMSHIM_SWAP_AFTER=1h"});
  EXPECT_EQ(less.settings, (Settings{.swap = gibibytes(8), .turn = std::chrono::seconds(10)}));
  EXPECT_EQ(less.warnings.size(), 3U);
  const Loaded more = load_with({"HBMSHIM_SWAP=9G", "HBMSHIM_TURN=1s"});
  EXPECT_EQ(more.settings, (Settings{.swap = gibibytes(9), .turn = std::chrono::seconds(1)}));
  EXPECT_EQ(more.warnings, Strings{});
}

TEST_F(Ceiling, CapsThePriorityOfAllButRoot) {
  folder_.write("system.conf", "max_priority = 3\n");
  const Loaded loaded = load_with({"HBMSHIM_PRIORITY=9", "HBMSHIM_MAX_PRIORITY=100"});
  EXPECT_EQ(loaded.settings, (Settings{.priority = geteuid() == 0 ? 9 : 3, .max_priority = 3}));
  EXPECT_EQ(load_with({"HBMSHIM_PRIORITY=-7"}).settings.priority, -7);
  for (const char* bad : {"high", "1.5", "--1", "1000001"})
    EXPECT_EQ(load_with({std::string("HBMSHIM_PRIORITY=") + bad}).errors.size(), 1U) << bad;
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

TEST_F(Ceiling, OnlyTheFileCanShareItsGroupBetweenUsers) {
  const Loaded loaded = load_with({"HBMSHIM_SHARE_GROUP=1"});
  EXPECT_FALSE(loaded.settings.group_is_shared);
  EXPECT_EQ(loaded.warnings, Strings{"the setting share_group is ignored, since " + file_ + " sets a limit"});
  folder_.write("system.conf", "limit = 8G\nshare_group = 1\n");
  EXPECT_TRUE(load_with({"HBMSHIM_SHARE_GROUP=0"}).settings.group_is_shared);
  folder_.write("system.conf", "");
  EXPECT_TRUE(load_with({"HBMSHIM_SHARE_GROUP=1", "HBMSHIM_GROUP=pod"}).settings.group_is_shared);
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

TEST_F(Ceiling, AUsersLineGoesBeforeTheLastForOneOfTheirGroupsAndThatBeforeThePlainOne) {
  const std::string group = std::to_string(getegid());
  const std::string others =
      "limit[4999999] = 1G\nlimit[@4999999] = 1G\nlimit[no such name] = 1G\nlimit = 8G\n";
  const std::string groups = "limit[@" + group + "] = 3G\nLIMIT [ @4999999, @" + group + " ] = 4G # staff\n";
  for (const auto& [text, gib] :
       {std::pair{others, 8},
        {groups + others, 4},
        {"limit[" + uid_ + "] = 2G\n" + (groups + others), 2},
        {"limit[\"" + user_name(geteuid()) + "\"]=20G\r\n" + (groups + others), 20}}) {
    folder_.write("system.conf", text);
    const Loaded loaded = load_with({});
    EXPECT_EQ(loaded.errors, Strings{});
    EXPECT_EQ(loaded.settings,
              (Settings{.ceiling = on_every_device(gibibytes(gib)), .group = "user-" + uid_}))
        << text;
  }
}

TEST_F(Ceiling, AUserCanBeExempt) {
  folder_.write("system.conf", "limit = 8G\nlimit[" + uid_ + "] = none\n");
  EXPECT_EQ(load_with({}).settings, Settings{});
}

TEST_F(Ceiling, AMistakeInAnybodysLineIsAnErrorThatNamesIt) {
  for (const char* text : {"limit[bob] = 8GG", "limit[bob] =", "limit[] = 8G", "limit[@] = 8G",
                           "limit[bob = 8G", "limit.bob = 8G", "limt[bob] = 8G"}) {
    folder_.write("system.conf", text);
    const Strings errors = load_with({}).errors;
    ASSERT_EQ(errors.size(), 1U) << text;
    EXPECT_TRUE(errors[0].starts_with(file_ + ":1: ")) << errors[0];
  }
}

TEST_F(Ceiling, OnlyTheSystemsFileCanNameUsers) {
  const std::string named = folder_.write("job.conf", "limit[" + uid_ + "] = 80G\n");
  EXPECT_EQ(load_with({"HBMSHIM_CONFIG=" + named}).errors,
            Strings{named + ":1: 'limit[" + uid_ + "]' can only be set in /etc/hbmshim.conf"});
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
