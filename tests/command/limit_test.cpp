// `hbmshim limit`.
#include "tools/hbmshim/limit.h"

#include "tests/command/monitoring_test.h"
#include "tools/hbmshim/failure.h"

namespace hbmshim::test {
namespace {

class LimitCommand : public MonitoringTest {
 protected:
  std::pair<std::uint64_t, std::uint64_t> limits() {
    return {member_.balance(0).limit, member_.balance(1).limit};
  }

  ledger::Ledger& member_ = add_member("train");
  const std::string first_ = "device 0 (" + std::string(kFirstUuid) + ")";
};

TEST_F(LimitCommand, TakesEveryFormAndLeavesUnnamedDevicesAlone) {
  EXPECT_EQ(monitor({"limit", "train", "0=6G"}),
            printed("The limit on " + first_ + " was 4.0 GiB and is now 6.0 GiB."));
  EXPECT_TRUE(member_.try_raise(0, 6 * kGiB));
  EXPECT_EQ(limits(), std::pair(6 * kGiB, ledger::kNoLimit));
  monitor({"limit", "train", "50%"});
  EXPECT_EQ(limits(), std::pair(8 * kGiB, 4 * kGiB));
  monitor({"limit", "train", "7G,GPU-" + std::string(kSecondUuid) + "=1G"});
  EXPECT_EQ(limits(), std::pair(7 * kGiB, kGiB));
  monitor({"limit", "train", "none"});
  EXPECT_EQ(limits(), std::pair(ledger::kNoLimit, ledger::kNoLimit));
}

TEST_F(LimitCommand, SaysWhenTheGroupHoldsMore) {
  const Outcome lowered = monitor({"limit", "train", "0=512M"});
  EXPECT_EQ(lowered.status, 0);
  EXPECT_TRUE(has(lowered.output, "The group holds 1.0 GiB there. Nothing is killed"));
  EXPECT_TRUE(has(monitor({"status"}).output, "1024 MiB of 512 MiB, over the limit"));
}

TEST_F(LimitCommand, AMistakeChangesNothing) {
  EXPECT_EQ(monitor({"limit", "serve", "1G"}),
            refused("no group 'serve' is running; hbmshim status lists those that are"));
  EXPECT_EQ(monitor({"limit", "train", "0=1G,2=1G"}),
            refused("group 'train' has no device 2; it has " + first_ + ", device 1 (" + kSecondUuid + ")"));
  for (const char* text : {"", "0", "lots", "1G,1G"}) {
    const Outcome outcome = monitor({"limit", "train", text});
    EXPECT_EQ(outcome.status, 125);
    EXPECT_TRUE(has(outcome.output, "a percentage of the card"));
  }
  EXPECT_EQ(monitor({"limit", "train"}).status, 125);
  EXPECT_EQ(limits(), std::pair(4 * kGiB, ledger::kNoLimit));
}

TEST_F(LimitCommand, StaysUnderTheCeiling) {
  const auto objection = [&](const char* wanted) -> std::string {
    try {
      command::plan_limit(member_.report(), *config::parse_limit(wanted), *config::parse_limit("0=25%"));
      return "";
    } catch (const command::Failure& failure) {
      return failure.what();
    }
  };
  EXPECT_EQ(objection("4G,1=8G"), "");
  for (const char* wanted : {"4097M", "26%", "none"}) {
    EXPECT_EQ(objection(wanted), "/etc/hbmshim.conf allows at most 4.0 GiB (4294967296 bytes) on " + first_ +
                                     "; nothing was changed");
  }
}

}  // namespace
}  // namespace hbmshim::test
