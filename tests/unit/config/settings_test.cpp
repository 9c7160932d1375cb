#include "shim/config/settings.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include "shim/config/surroundings.h"
#include "tests/unit/config/scratch_folder.h"

namespace hbmshim::config {
namespace {

// Gives each test an environment of its own, which starts empty.
class EnvironmentTest : public testing::Test {
 protected:
  using Strings = std::vector<std::string>;

  void SetUp() override { use_environment({}); }
  void TearDown() override { environ = original_; }

  void use_environment(Strings entries) {
    entries_ = std::move(entries);
    pointers_.clear();
    for (std::string& entry : entries_) pointers_.push_back(entry.data());
    pointers_.push_back(nullptr);
    environ = pointers_.data();
  }

  Loaded load_with(Strings entries) {
    use_environment(std::move(entries));
    return load_with_system_file(folder_.place("system.conf"));
  }

  test::ScratchFolder folder_;

 private:
  char** original_ = environ;
  Strings entries_;
  std::vector<char*> pointers_;
};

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

TEST_F(EnvironmentTest, TheEarlyCheckForDisableAgreesWithLoad) {
  for (const std::string value : {"1", " 'Yes' ", "0", "", "maybe"}) {
    const bool disabled = value == "1" || value == " 'Yes' ";
    EXPECT_EQ(load_with({"HBMSHIM_DISABLE=" + value}).settings.disable, disabled) << value;
    EXPECT_EQ(disabled_by_environment(), disabled) << value;
  }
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
