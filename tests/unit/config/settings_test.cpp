#include "shim/config/settings.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include "shim/config/surroundings.h"
#include "tests/unit/config/environment_test.h"

namespace hbmshim::config {
namespace {

TEST_F(EnvironmentTest, NothingOrEmptyVariablesGiveTheDefaults) {
  const Loaded loaded = load_with({"HBMSHIM_POOL=", "HBMSHIM_FREE= ", "HBMSHIM_CONFIG=", "HBMSHIM_TYPO="});
  EXPECT_EQ(loaded.settings, Settings{});
  EXPECT_EQ(loaded.errors, Strings{});
  EXPECT_EQ(loaded.warnings, Strings{});
}

TEST_F(EnvironmentTest, ReadsEveryFormOfThePool) {
  using enum PoolSetting::Kind;
  const std::vector<std::pair<std::string, PoolSetting>> forms = {
      {"auto", {kAuto}},
      {"Grow", {kGrow}},
      {"OFF\r", {kOff}},
      {"0", {.kind = kBytes}},
      {"\"3 GiB\"", {.kind = kBytes, .bytes = 3U << 30}},
      {" 40% ", {.kind = kPercent, .percent = 40}},
  };
  for (const auto& [text, pool] : forms) {
    const Loaded loaded = load_with({"HBMSHIM_POOL=" + text});
    EXPECT_EQ(loaded.errors, Strings{});
    EXPECT_EQ(loaded.settings.pool, pool) << text;
  }
}

TEST_F(EnvironmentTest, LaterSourcesWin) {
  folder_.write("system.conf", "free = ordered\nlog = debug\nzero = 1\nnative_above = 1G\n");
  const std::string named = folder_.write("job.conf", "log = info\nzero = 0\n");
  const Loaded loaded = load_with(
      {"HBMSHIM_CONFIG=" + named, "HBMSHIM_LOG=error", "HBMSHIM_NATIVE_ABOVE=none", "HBMSHIM_FREE="});
  EXPECT_EQ(loaded.errors, Strings{});
  EXPECT_EQ(loaded.settings,
            (Settings{.free = FreeMode::kOrdered, .log = LogLevel::kError, .config_file = named}));
}

TEST_F(EnvironmentTest, MovingIsOnUnlessTurnedOff) {
  EXPECT_TRUE(load_with({}).settings.move);
  EXPECT_EQ(load_with({"HBMSHIM_MOVE=0"}).settings, Settings{.move = false});
  folder_.write("system.conf", "move = off\n");
  EXPECT_FALSE(load_with({}).settings.move);
  EXPECT_TRUE(load_with({"HBMSHIM_MOVE=1"}).settings.move);
}

TEST_F(EnvironmentTest, EachBadValueGetsOneLineWithItsForms) {
  EXPECT_EQ(load_with({"HBMSHIM_FREE=a\nb", "HBMSHIM_NATIVE_ABOVE=10%"}).errors,
            (Strings{R"(HBMSHIM_FREE: cannot read 'a\x0ab'; expected sync or ordered)",
                     "HBMSHIM_NATIVE_ABOVE: cannot read '10%'; expected a size (512M, 1.5GiB) or none"}));
}

TEST_F(EnvironmentTest, ABadLineIsAnErrorEvenWhereItIsOverridden) {
  const std::string file = folder_.write("system.conf", "free = lazy\n");
  EXPECT_EQ(load_with({"HBMSHIM_FREE=sync"}).errors,
            Strings{file + ":1: free: cannot read 'lazy'; expected sync or ordered"});
}

TEST_F(EnvironmentTest, TheNamedFileMustExist) {
  const std::string named = folder_.place("missing.conf");
  EXPECT_EQ(load_with({"HBMSHIM_CONFIG=" + named}).errors,
            Strings{"HBMSHIM_CONFIG: cannot read " + named + ": No such file or directory"});
}

TEST_F(EnvironmentTest, ASystemFileThatExistsMustBeReadable) {
  folder_.write("system.conf/inside", "");
  EXPECT_EQ(load_with({}).errors,
            Strings{"cannot read " + folder_.path() + "/system.conf: not a regular file"});
}

TEST_F(EnvironmentTest, UnknownVariablesWarnAndSetNothing) {
  const Loaded loaded = load_with({"HBMSHIM_POLL=1G", "hbmshim_zero=1", "HBMSHIMMER=1", "POOL=1G"});
  EXPECT_EQ(loaded.settings, Settings{});
  EXPECT_EQ(loaded.errors, Strings{});
  EXPECT_EQ(loaded.warnings,
            (Strings{"HBMSHIM_POLL is not a setting and is ignored; the nearest is HBMSHIM_POOL",
                     "hbmshim_zero is not a setting and is ignored; the nearest is HBMSHIM_ZERO"}));
}

TEST_F(EnvironmentTest, DisableSilencesEveryMistakeOfTheUser) {
  const Loaded loaded = load_with({"HBMSHIM_DISABLE= 'Yes' ", "HBMSHIM_LIMIT=lots", "HBMSHIM_POLL=1",
                                   "HBMSHIM_CONFIG=" + folder_.path()});
  EXPECT_TRUE(loaded.settings.disable);
  EXPECT_EQ(loaded.errors, Strings{});
  EXPECT_EQ(loaded.warnings, Strings{});
  EXPECT_EQ(load_with({"HBMSHIM_DISABLE=0", "HBMSHIM_LIMIT=lots"}).errors.size(), 1U);
}

TEST_F(EnvironmentTest, ReadsTheQuota) {
  const Loaded loaded = load_with({"HBMSHIM_LIMIT=20G", "HBMSHIM_GROUP=../Team A", "HBMSHIM_WAIT=2m"});
  EXPECT_EQ(loaded.errors, Strings{});
  EXPECT_EQ(loaded.settings, (Settings{.limit = on_every_device(gibibytes(20)),
                                       .group = "../Team A",
                                       .wait = std::chrono::seconds(120)}));
}

TEST_F(EnvironmentTest, AGroupHasAtMost64BytesAndNeedsNoLimit) {
  const std::string name(64, 'g');
  EXPECT_EQ(load_with({"HBMSHIM_GROUP=" + name}).settings.group, name);
  EXPECT_EQ(load_with({"HBMSHIM_GROUP=" + name + "g"}).errors,
            Strings{"HBMSHIM_GROUP: cannot read '" + name + "g'; expected a name of at most 64 bytes"});
}

TEST_F(EnvironmentTest, AGroupThatNamesTheContainerIsForAllItsUsersInAnyFolder) {
  const std::string id = load_with({"HBMSHIM_GROUP=container"}).settings.group.substr(sizeof "container");
  EXPECT_EQ(load_with({"HBMSHIM_GROUP=a-%c", "HBMSHIM_RUNTIME_DIR=/run/gpu"}).settings,
            (Settings{.group = "a-" + id, .group_is_shared = true, .runtime_dir = "/run/gpu"}));
  EXPECT_EQ(load_with({"HBMSHIM_GROUP=50-%cap"}).settings, (Settings{.group = "50-%cap"}));
  EXPECT_EQ(load_with({"HBMSHIM_GROUP=" + std::string(55, 'g') + "-%c"}).settings.group.size(), 64U);
  EXPECT_EQ(load_with({"HBMSHIM_GROUP=" + std::string(56, 'g') + "-%c"}).errors.size(), 1U);

  folder_.write("system.conf", "limit = 8G\ngroup = a-%c\n");
  const Loaded loaded = load_with({});
  EXPECT_EQ(
      loaded.settings,
      (Settings{.ceiling = on_every_device(gibibytes(8)), .group = "a-" + id, .group_is_shared = true}));
  EXPECT_EQ(loaded.warnings, Strings{});
}

TEST_F(EnvironmentTest, NoneLiftsTheLimitOfTheNamedFile) {
  const std::string named = "HBMSHIM_CONFIG=" + folder_.write("job.conf", "limit = 1G\n");
  EXPECT_EQ(load_with({named}).settings.limit, on_every_device(gibibytes(1)));
  const Settings lifted = load_with({named, "HBMSHIM_LIMIT=none"}).settings;
  EXPECT_TRUE(lifted.limit.empty());
  EXPECT_EQ(lifted.group, "");
}

TEST_F(EnvironmentTest, AMistypedNameOfTheLimitIsAnError) {
  for (const std::string name : {"HBMSHIM_LIMT", "HBMSHIM_LIMTI", "HBMSHIM_LIMITS", "HBMSHIM_LIMIT_0",
                                 "HBMSHIM_MEM_LIMT", "hbmshim_limit", "HBM_SHIM_LIMIT", "HMBSHIM_LIMIT"}) {
    EXPECT_EQ(load_with({name + "=1G"}).errors,
              Strings{name + " is not a setting; a limit is set with HBMSHIM_LIMIT"});
  }
  EXPECT_EQ(load_with({"LIMIT=1", "OMP_THREAD_LIMIT=1", "HBMSHIM_WIAT=1", "HBMSHIM_WIT=1"}).errors,
            Strings{});

  const std::string file = folder_.write("job.conf", "memory-limit = 1G\n");
  EXPECT_EQ(load_with({"HBMSHIM_CONFIG=" + file}).errors,
            Strings{file + ":1: 'memory-limit' is not a setting; a limit is set with the key limit"});
}

TEST_F(EnvironmentTest, AnotherNameForTheLimitIsAnError) {
  for (const std::string name :
       {"QUOTA", "MAX_MEMORY", "MEM", "GPU_MEMORY", "MEMORY_FRACTION", "VRAM_GB", "CAP_0"}) {
    EXPECT_EQ(load_with({"HBMSHIM_" + name + "=1G"}).errors,
              Strings{"HBMSHIM_" + name + " is not a setting; a limit is set with HBMSHIM_LIMIT"});
  }
  EXPECT_EQ(load_with({"HBMSHIM_TRACE_MAX=1G", "HBMSHIM_POOL_SIZE=1G", "HBMSHIM_DEVICE=0"}).errors,
            Strings{});
  EXPECT_EQ(load_with({"HBMSHIM_CONFIG=" + folder_.write("job.conf", "quota = 1G\n")}).errors.size(), 1U);
}

TEST_F(EnvironmentTest, WordsForOffNameNoPath) {
  for (const std::string name : {"TRACE", "LOG_FILE", "CUPTI", "RUNTIME_DIR", "CONFIG"}) {
    for (const char* word : {"0", "false", "No", "none", "OFF"}) {
      const Loaded loaded = load_with({"HBMSHIM_" + name + "=" + word});
      EXPECT_EQ(loaded.settings, Settings{}) << name << "=" << word;
      EXPECT_EQ(loaded.errors, Strings{});
    }
  }
  EXPECT_EQ(load_with({"HBMSHIM_TRACE=./none"}).settings.trace, "./none");
}

TEST_F(EnvironmentTest, StdoutIsTheStreamAndNoFolder) {
  EXPECT_EQ(load_with({"HBMSHIM_LOG_FILE=stdout"}).settings, Settings{.logs_to_stdout = true});
  EXPECT_EQ(load_with({"HBMSHIM_TRACE=stdout"}).errors,
            Strings{"HBMSHIM_TRACE: cannot read 'stdout'; expected a folder's path, or off"});
}

TEST_F(EnvironmentTest, ASmallBareSizeKeepsItsMeaningWithAWarning) {
  const Loaded loaded = load_with({"HBMSHIM_LIMIT=20"});
  EXPECT_EQ(loaded.settings.limit, on_every_device(20));
  EXPECT_EQ(loaded.warnings, Strings{"HBMSHIM_LIMIT: 20 is a number of bytes; did you mean 20G?"});
  for (const char* setting :
       {"HBMSHIM_POOL=32", "HBMSHIM_SPILL=32", "HBMSHIM_LIMIT=0=1G,1=32", "CUDA_DEVICE_MEMORY_LIMIT=32"}) {
    const Strings warnings = load_with({setting}).warnings;
    EXPECT_TRUE(warnings.size() == 1 && warnings[0].ends_with("did you mean 32G?")) << setting;
  }
  EXPECT_EQ(load_with({"HBMSHIM_POOL=0", "HBMSHIM_NATIVE_ABOVE=4096", "HBMSHIM_WAIT=20"}).warnings,
            Strings{});
  const std::string file = folder_.write("system.conf", "limit = 16000\n");
  EXPECT_EQ(load_with({}).warnings,
            Strings{file + ":1: limit: 16000 is a number of bytes; did you mean 16000M?"});
}

TEST_F(EnvironmentTest, TheRuntimeFolderKeepsItsMarkForTheUid) {
  EXPECT_EQ(load_with({"HBMSHIM_RUNTIME_DIR=/run/%u/50%/%u"}).settings.runtime_dir, "/run/%u/50%/%u");
}

TEST_F(EnvironmentTest, OtherVariablesAreSeenUnlessEmpty) {
  use_environment({"TOOL_PORT=a=b", "EMPTY_ONE=", "MALFORMED"});
  EXPECT_EQ(environment_value("TOOL_PORT"), "a=b");
  EXPECT_EQ(environment_value("EMPTY_ONE"), std::nullopt);
  EXPECT_EQ(environment_value("TOOL"), std::nullopt);
  EXPECT_TRUE(environment_has_prefix("TOOL_"));
  for (const char* prefix : {"EMPTY_", "PORT", "TOOL_PORT=", "MALFORMED"}) {
    EXPECT_FALSE(environment_has_prefix(prefix)) << prefix;
  }
}

TEST_F(EnvironmentTest, AClearedEnvironmentIsEmpty) {
  environ = nullptr;
  EXPECT_FALSE(environment_has_prefix(""));
  EXPECT_EQ(load_with_system_file(folder_.place("system.conf")).settings, Settings{});
}

}  // namespace
}  // namespace hbmshim::config
