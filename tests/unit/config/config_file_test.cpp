#include "shim/config/config_file.h"

#include <gtest/gtest.h>

#include <string>
#include <vector>

namespace hbmshim::config {
namespace {

using Lines = std::vector<std::string>;

Loaded applied(std::string_view text) {
  Loaded loaded;
  apply_config(text, "/site/job.conf", loaded);
  return loaded;
}

TEST(ConfigFile, ReadsEverySetting) {
  const Loaded loaded = applied(
      "pool = 12.5%\nfree = ordered\nnative_above = 1G\nzero = 1\ndisable = 1\nlog = debug\n"
      "log_file = /var/log/Shim.log\nruntime_dir = /run/shim\n"
      "limit = 0=2G, 25%\ngroup = Team A\nwait = 30s\n");
  EXPECT_EQ(loaded.errors, Lines{});
  EXPECT_EQ(loaded.settings, (Settings{.pool = {.kind = PoolSetting::Kind::kPercent, .percent = 12.5},
                                       .free = FreeMode::kOrdered,
                                       .native_above = 1U << 30,
                                       .zero = true,
                                       .disable = true,
                                       .limit = {{{.ordinal = 0, .bytes = 2U << 30}, {.percent = 25}}},
                                       .group = "Team A",
                                       .wait = std::chrono::seconds(30),
                                       .log = LogLevel::kDebug,
                                       .log_file = "/var/log/Shim.log",
                                       .runtime_dir = "/run/shim"}));
}

TEST(ConfigFile, UntidyFilesReadLikeACleanOne) {
  for (const char* text : {
           "free=ordered\nnative_above=2M",
           "free = ordered\r\nnative_above = 2M\r\n",
           "free = ordered\rnative_above = 2M\r",
           "\ufefffree = ordered\n\ufeffnative_above = 2M\n",
           "free = \"ordered\"\n'native_above' = ' 2 MiB '\n",
           "# top\n\n  ; free = sync\nfree = ordered # why = because\nnative_above = \"2M\"# so\n\n",
           " \tfree\t=\tordered \t\n\u00a0native_above\u00a0=\u00a02M ; so\n",
           "FREE = ORDERED\nNative_Above = 2m\n",
           "export HBMSHIM_FREE=ordered\nexport\t hbmshim_native_above=2M\n",
           "--free=ordered\nnative-above = 2M\n",
           "free = sync\nfree = ordered\nnative above = 2M\nnative_above =\nfree = \"\"\nlog = # none\n",
       }) {
    const Loaded loaded = applied(text);
    EXPECT_EQ(loaded.errors, Lines{}) << text;
    EXPECT_EQ(loaded.warnings, Lines{}) << text;
    EXPECT_EQ(loaded.settings, (Settings{.free = FreeMode::kOrdered, .native_above = 2U << 20})) << text;
  }
}

TEST(ConfigFile, PathsKeepTheirMarks) {
  EXPECT_EQ(applied("log_file = /a#1/b;c=d e.log").settings.log_file, "/a#1/b;c=d e.log");
  EXPECT_EQ(applied("log_file = \"/it's #1.log\" # so").settings.log_file, "/it's #1.log");
}

TEST(ConfigFile, RelativePathsStartAtTheFile) {
  EXPECT_EQ(applied("log_file = logs/a.log").settings.log_file, "/site/logs/a.log");
  EXPECT_EQ(applied("log_file = a.log\nlog_file = stderr").settings.log_file, "");
}

TEST(ConfigFile, ErrorsNameTheFileAndLine) {
  const Loaded loaded = applied(
      "# top\r\n\r\nFree = lazy\r\npool 8G\r\n= 1\r\nlog = \"info\r\nlog = 'info' x\r\nconfig = b.conf\r\n");
  EXPECT_EQ(loaded.errors,
            (Lines{"/site/job.conf:3: Free: cannot read 'lazy'; expected sync or ordered",
                   "/site/job.conf:4: cannot read 'pool 8G'; expected key = value",
                   "/site/job.conf:5: cannot read '= 1'; expected a key before =",
                   "/site/job.conf:6: cannot read 'log = \"info'; the quote is not closed",
                   "/site/job.conf:7: cannot read 'log = 'info' x'; text follows the closing quote",
                   "/site/job.conf:8: a config file cannot name another; set HBMSHIM_CONFIG instead"}));
}

TEST(ConfigFile, AnUnknownKeyOnlyWarns) {
  const Loaded loaded = applied("poo\x1b = 1G\nzero = on\n");
  EXPECT_EQ(loaded.errors, Lines{});
  EXPECT_EQ(loaded.warnings,
            Lines{R"(/site/job.conf:1: 'poo\x1b' is not a setting and is ignored; the nearest is pool)"});
  EXPECT_EQ(loaded.settings, Settings{.zero = true});
}

TEST(ConfigFile, TheWrongFileGivesOnlyAFewErrors) {
  std::string text;
  for (int line = 0; line < 500; ++line) text += "import torch\n";
  EXPECT_EQ(applied(text).errors.size(), 10U);
}

}  // namespace
}  // namespace hbmshim::config
