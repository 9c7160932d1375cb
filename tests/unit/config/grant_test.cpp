#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>

#include "tests/unit/config/environment_test.h"

namespace hbmshim::config {
namespace {

class Grant : public EnvironmentTest {
 protected:
  Loaded load_granted(Strings entries) {
    entries.push_back("HBMSHIM_GRANT=" + file_);
    return load_with(std::move(entries));
  }

  std::string file_ =
      folder_.write("grant.conf", "limit = 4G\ngroup = job\nruntime_dir = /meet\npriority = -2\nswap = 8G\n");
  Settings granted_{.ceiling = on_every_device(gibibytes(4)),
                    .group = "job",
                    .swap = gibibytes(8),
                    .priority = -2,
                    .runtime_dir = "/meet"};
};

TEST_F(Grant, NeedsNoOtherVariable) {
  const Loaded loaded = load_granted({});
  EXPECT_EQ(loaded.settings, granted_);
  EXPECT_EQ(loaded.errors, Strings{});
  EXPECT_EQ(loaded.warnings, Strings{});
}

TEST_F(Grant, HoldsAgainstEverySetting) {
  const Loaded loaded = load_granted({"HBMSHIM_LIMIT=none", "HBMSHIM_GROUP=mine", "HBMSHIM_RUNTIME_DIR=/mine",
                                      "HBMSHIM_DISABLE=1", "HBMSHIM_PRIORITY=0", "HBMSHIM_MAX_PRIORITY=-2",
                                      "HBMSHIM_SWAP=none", "HBMSHIM_TURN=1h"});
  EXPECT_EQ(loaded.settings, granted_);
  EXPECT_EQ(loaded.warnings.size(), 7U);
  EXPECT_EQ(std::ranges::count(loaded.warnings, "the setting priority is held to the one in " + file_), 1);
}

TEST_F(Grant, LetsTheJobTakeLessAndGiveMore) {
  const Loaded loaded = load_granted({"HBMSHIM_LIMIT=1G", "HBMSHIM_PRIORITY=-3", "HBMSHIM_SWAP=9G"});
  granted_.limit = on_every_device(gibibytes(1));
  granted_.priority = -3;
  granted_.swap = gibibytes(9);
  EXPECT_EQ(loaded.settings, granted_);
  EXPECT_EQ(loaded.warnings, Strings{});
}

TEST_F(Grant, CannotLoosenTheSystemsFile) {
  folder_.write("system.conf", "limit = 2G\nruntime_dir = /machine\nswap = 16G\nmax_priority = 1\n");
  folder_.write("grant.conf", "limit = 4G\ngroup = job\nruntime_dir = /meet\nswap = 1G\nmax_priority = 9\n");
  EXPECT_EQ(load_granted({}).settings, (Settings{.limit = on_every_device(gibibytes(4)),
                                                 .ceiling = on_every_device(gibibytes(2)),
                                                 .group = "user-" + std::to_string(geteuid()),
                                                 .swap = gibibytes(16),
                                                 .max_priority = 1,
                                                 .runtime_dir = "/machine"}));
}

TEST_F(Grant, AMissingOneIsAnErrorThatCannotBeSilenced) {
  file_ += ".gone";
  const Strings errors = load_granted({"HBMSHIM_DISABLE=1"}).errors;
  ASSERT_EQ(errors.size(), 1U);
  EXPECT_TRUE(errors[0].starts_with("HBMSHIM_GRANT: cannot read " + file_)) << errors[0];
}

}  // namespace
}  // namespace hbmshim::config
