// A runtime folder that a cleaner has been through mends itself, and the limit holds meanwhile.
#include <csignal>
#include <filesystem>

#include "tests/preload/support/quota_test.h"

namespace hbmshim::test {
namespace {

struct Cleaning {
  const char* name;
  bool removes_folder;
};

class Cleaned : public QuotaWith<Cleaning> {
 protected:
  // The job is stopped meanwhile, so that the cleaner is done before the mending begins.
  void clean(Puppet& job) const {
    job.stop();
    for (const auto& entry : std::filesystem::directory_iterator(path("run"))) std::filesystem::remove(entry);
    if (GetParam().removes_folder) std::filesystem::remove(path("run"));
    job.signal(SIGCONT);
  }
};

TEST_P(Cleaned, ANewMemberGetsOnlyTheRestOfTheLimitThatTheGroupHad) {
  Puppet job;
  job.run("start");
  job.run("allocate", {kGiB});
  output_of({COMMAND, "limit", "team", "1536M"}, {kWithoutShim});
  clean(job);
  Puppet newcomer({"HBMSHIM_LIMIT=4G"});
  newcomer.run("start");
  fill(newcomer);
  EXPECT_TRUE(is_at_limit(cudasim_card_peak(0), 1536 * kMiB));
  EXPECT_TRUE(settles_at(cudasim_card_bytes(0)));
  EXPECT_EQ(logged("was removed, and has been made again"), 1U);
}

TEST_P(Cleaned, AnIdleJobIsSeenAndCanBeAskedAgain) {
  Puppet job({"HBMSHIM_LIMIT=7G", "HBMSHIM_POOL=6G"});
  job.run("start");
  job.run("free", {job.run("allocate", {6 * kGiB})});
  clean(job);
  EXPECT_TRUE(eventually([&] { return seats().size() == 1 && charged() == kContext + 6 * kGiB; }));
  start({"HBMSHIM_LIMIT", "HBMSHIM_GROUP"});
  EXPECT_CU(try_allocate(6 * kGiB));
}

INSTANTIATE_TEST_SUITE_P(, Cleaned, testing::Values(Cleaning{"OfItsFiles", false}, Cleaning{"Whole", true}),
                         kByName);

TEST_F(Quota, AMemberThatBringsAnotherLimitIsTold) {
  Puppet first;
  Puppet same;
  Puppet other({"HBMSHIM_LIMIT=4G"});
  for (Puppet* puppet : {&first, &same, &other}) puppet->run("start");
  EXPECT_EQ(logged(), 1U);
  EXPECT_EQ(logged("group 'team' has a limit of 2.0 GiB, which holds in the place of this process's 4.0 GiB"),
            1U);
}

}  // namespace
}  // namespace hbmshim::test
