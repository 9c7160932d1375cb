#include "shim/config/job.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include "shim/config/surroundings.h"
#include "tests/support/child_process.h"
#include "tests/unit/config/environment_test.h"

namespace hbmshim::config {
namespace {

class Job : public EnvironmentTest {
 protected:
  // The entry for HBMSHIM_JOB that the children of a process with this environment get.
  std::string marked(Strings entries) {
    use_environment(std::move(entries));
    mark_job();
    return "HBMSHIM_JOB=" + std::string(environment_view(kJobVariable));
  }
};

TEST_F(Job, IsNotMarkedWithoutALimitOrWithAGroup) {
  EXPECT_EQ(marked({"HBMSHIM_POOL=1G", "HBMSHIM_LIMIT="}), "HBMSHIM_JOB=");
  EXPECT_EQ(marked({"HBMSHIM_LIMIT=1G", "HBMSHIM_GROUP=a"}), "HBMSHIM_JOB=");
  environ = nullptr;
  mark_job();
  EXPECT_EQ(environ, nullptr);
}

TEST_F(Job, IsInheritedForTheSameValuesOnly) {
  const std::string job = marked({"HBMSHIM_LIMIT=1G"});
  EXPECT_EQ(marked({"HBMSHIM_LIMIT=1G", job}), job);
  EXPECT_NE(marked({"HBMSHIM_LIMIT=1G"}), job);
  EXPECT_NE(marked({"HBMSHIM_LIMIT=1G", "HBMSHIM_CONFIG=a", job}), job);
  EXPECT_NE(marked({"HBMSHIM_CONFIG=1G", job}), job);
  EXPECT_NE(marked({"A=1", job, "HBMSHIM_LIMIT=2G", "HBMSHIM_JOBS=3"}), job);
  EXPECT_EQ(environment_names(), (Strings{"A", "HBMSHIM_LIMIT", "HBMSHIM_JOBS", "HBMSHIM_JOB"}));
}

TEST_F(Job, NamesTheGroup) {
  const std::string job = marked({"HBMSHIM_LIMIT=1G"});
  const Loaded loaded = load_with({"HBMSHIM_LIMIT=1G", job});
  EXPECT_EQ("HBMSHIM_JOB=" + loaded.settings.group, job.substr(0, job.find(':')));
  EXPECT_EQ(loaded.warnings, Strings{});
}

TEST_F(Job, MakesNoGroupOfAFileWithoutALimit) {
  const std::string named = "HBMSHIM_CONFIG=" + folder_.write("job.conf", "pool = 1G\n");
  EXPECT_EQ(load_with({named, marked({named})}).settings.group, "");
}

TEST_F(Job, AProcessWithoutAUsableOneKeepsANameOfItsOwn) {
  const std::string own = load_with({"HBMSHIM_LIMIT=1G"}).settings.group;
  EXPECT_TRUE(own.starts_with("job-" + std::to_string(getpid()) + "-")) << own;
  EXPECT_EQ(load_with({"HBMSHIM_LIMIT=1G", "HBMSHIM_JOB=nonsense"}).settings.group, own);
  EXPECT_EQ(load_with({"HBMSHIM_LIMIT=1G", marked({"HBMSHIM_LIMIT=2G"})}).settings.group, own);
}

// `script` prints the job of two ranks, and then of a child with a limit of its own.
void expect_launcher_to_hand_down_its_job(const std::string& launcher, const std::string& script) {
  std::string earlier_job;
  for (int run = 0; run < 2; ++run) {
    test::ChildProcess child({"env", "-i", "PATH=/usr/local/bin:/usr/bin:/bin", "HBMSHIM_LIMIT=1G",
                              std::string("LD_PRELOAD=") + JOB_MARKER, launcher, "-c", script});
    const std::string first = child.read_line().value_or("");
    const std::string second = child.read_line().value_or("");
    const std::string other = child.read_line().value_or("");
    const std::optional<int> status = child.wait();
    if (status == 127) GTEST_SKIP() << launcher << " is not installed";
    EXPECT_EQ(status, 0);
    EXPECT_TRUE(first.starts_with("job-")) << first;
    EXPECT_EQ(second, first);
    EXPECT_NE(other.substr(0, other.find(':')), first.substr(0, first.find(':')));
    EXPECT_NE(std::exchange(earlier_job, first), first);
  }
}

constexpr const char* kShellLauncher =
    "printenv HBMSHIM_JOB & wait; export RANK=1; printenv HBMSHIM_JOB; HBMSHIM_LIMIT=2G printenv HBMSHIM_JOB";

TEST(Launcher, BashHandsDownItsJob) { expect_launcher_to_hand_down_its_job("bash", kShellLauncher); }

TEST(Launcher, DashHandsDownItsJob) { expect_launcher_to_hand_down_its_job("dash", kShellLauncher); }

TEST(Launcher, PythonHandsDownItsJob) {
  expect_launcher_to_hand_down_its_job("python3", R"(
import os, subprocess
show = ["printenv", "HBMSHIM_JOB"]
os.environ["RANK"] = "0"
subprocess.check_call(show)
subprocess.check_call(show, env=dict(os.environ, RANK="1"))
subprocess.check_call(show, env=dict(os.environ, HBMSHIM_LIMIT="2G"))
)");
}

}  // namespace
}  // namespace hbmshim::config
