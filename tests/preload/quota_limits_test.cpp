// Where a limit comes from, how it is changed, and how it looks to programs and people.
#include <filesystem>
#include <fstream>

#include "tests/preload/support/quota_test.h"

namespace hbmshim::test {
namespace {

struct PerDevice {
  const char* name;
  Settings settings;
  std::array<size_t, 2> gib;  // by ordinal
};
using QuotaPerDevice = QuotaWith<PerDevice>;

TEST_P(QuotaPerDevice, HoldsAndIsTheSizeOfTheCard) {
  set({"CUDASIM_DEVICES=8G,4G", "CUDA_VISIBLE_DEVICES=1,0", "HBMSHIM_LIMIT", "HBMSHIM_GROUP"});
  set(GetParam().settings);
  std::vector<std::string> totals;
  for (const uint64_t card : {0, 1}) {
    const size_t limit = GetParam().gib.at(1 - card) * kGiB;
    Puppet job;
    job.run("start", {1 - card});
    job.run("card_size");
    EXPECT_EQ(job.reply(), (Puppet::Numbers{limit, limit, limit - kContext}));
    fill(job);
    EXPECT_TRUE(is_at_limit(job.run("held", {card}), limit));
    totals.insert(totals.end(), 4, std::to_string(limit / kMiB) + " 0 " + std::to_string(limit / kMiB));
  }
  EXPECT_EQ(lines_of(output_of({NVML_PROBE})), totals);
  EXPECT_EQ(lines_of(output_of({NVML_PROBE, "after-cuInit"})), totals);
}

INSTANTIATE_TEST_SUITE_P(
    , QuotaPerDevice,
    testing::Values(
        PerDevice{"ByOrdinal", {"HBMSHIM_LIMIT=0=1G,1=3G"}, {1, 3}},
        PerDevice{"ByUuid", {"HBMSHIM_LIMIT=GPU-51d00000-0000-4000-8000-000000000000=3G"}, {4, 3}},
        PerDevice{"ByPercentage", {"HBMSHIM_LIMIT=25%"}, {1, 2}},
        // HAMi numbers the cards as NVML does, whatever CUDA_VISIBLE_DEVICES makes of them.
        PerDevice{"AsHami", {"CUDA_DEVICE_MEMORY_LIMIT=2g", "CUDA_DEVICE_MEMORY_LIMIT_0=1024m"}, {2, 1}},
        PerDevice{"OneAsHami", {"CUDA_DEVICE_MEMORY_LIMIT=0", "CUDA_DEVICE_MEMORY_LIMIT_1=2g"}, {2, 8}}),
    kByName);

TEST_F(Quota, NvmlShowsWhatTheGroupUsesAndNotItsNeighbours) {
  Puppet member({"HBMSHIM_POOL=off"});
  Puppet neighbour({kWithoutShim});
  for (Puppet* puppet : {&member, &neighbour}) {
    puppet->run("start");
    puppet->run("allocate", {512 * kMiB});
  }
  EXPECT_EQ(lines_of(output_of({NVML_PROBE})), std::vector<std::string>(4, "2048 578 1470"));
}

TEST_F(Quota, WhatIsReportedFreeCanBeAllocated) {
  for (const char* limit : {"HBMSHIM_LIMIT=2G", "HBMSHIM_LIMIT=1001M"}) {
    for (const char* pool : {"HBMSHIM_POOL=auto", "HBMSHIM_POOL=grow", "HBMSHIM_POOL=off"}) {
      Puppet job({limit, pool});
      job.run("start");
      job.run("free", {job.run("allocate", {100 * kMiB})});
      const uint64_t total = job.run("card_size");
      const uint64_t free = job.reply().at(2);
      EXPECT_TRUE(is_at_limit(free + kContext, total)) << limit << ' ' << pool;
      EXPECT_CU(job.attempt("allocate", {free})) << limit << ' ' << pool;
    }
  }
}

TEST_F(Quota, HamisLimitIsSharedByTheContainerWithALedgerBesideItsCache) {
  std::filesystem::create_directory(path("vgpu"));
  set({"HBMSHIM_LIMIT", "HBMSHIM_GROUP", "HBMSHIM_RUNTIME_DIR", "CUDA_DEVICE_MEMORY_LIMIT=2048m",
       "CUDA_DEVICE_MEMORY_SHARED_CACHE=" + path("vgpu/hami.cache")});
  Puppet first({"CUDA_DEVICE_SM_LIMIT=50"});
  Puppet second;
  first.run("start");
  second.run("start");
  first.run("allocate", {kGiB});
  fill(second);
  EXPECT_TRUE(is_at_limit(cudasim_card_bytes(0)));
  EXPECT_EQ(logged("CUDA_DEVICE_SM_LIMIT"), 1U);
  EXPECT_FALSE(std::filesystem::is_empty(path("vgpu")));
  EXPECT_FALSE(std::filesystem::exists(path("vgpu/hami.cache")));
}

TEST_F(Quota, TheCommandRaisesAndLowersTheLimitOfARunningJob) {
  Puppet job({"HBMSHIM_POOL=auto"});
  job.run("start");
  const uint64_t block = job.run("allocate", {512 * kMiB});
  job.run("stamp", {block, 4 * kMiB, 1});
  output_of({COMMAND, "limit", "team", "3G"}, {kWithoutShim});
  EXPECT_EQ(job.run("card_size"), 3 * kGiB);
  EXPECT_TRUE(is_at_limit(fill(job), 3 * kGiB));
  job.run("release");

  output_of({COMMAND, "limit", "team", "1G"}, {kWithoutShim});
  EXPECT_TRUE(eventually([] { return cudasim_card_bytes(0) <= kGiB; }));
  EXPECT_TRUE(is_at_limit(fill(job), kGiB));
  job.run("release");

  output_of({COMMAND, "limit", "team", "256M"}, {kWithoutShim});
  EXPECT_TRUE(settles_at(kContext + 512 * kMiB));
  EXPECT_CU_EQ(job.attempt("allocate", {2 * kMiB}), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_TRUE(job.run("has_stamp", {block, 4 * kMiB, 1}));
}

// A device's own figure comes before those of its processes.
size_t first_figure(const std::string& json, const std::string& key) {
  return std::stoull(json.substr(json.find(':', json.find('"' + key + '"')) + 1));
}

TEST_F(Quota, StatusAddsUpToWhatTheCardHolds) {
  Puppet member({"HBMSHIM_POOL=off"});
  member.run("start");
  member.run("allocate", {kMiB + 512});
  start({"HBMSHIM_POOL=512M"});
  Hoard hoard;
  for (const Route route : {kBlocks, kAsync, kGraphNode, kSolidArray, kPhysical})
    ASSERT_TRUE(hoard.take(route, 34 * kMiB));
  allocate(1000);
  std::string status;
  EXPECT_TRUE(eventually([&] {
    status = output_of({COMMAND, "status", "--json"}, {kWithoutShim});
    size_t sum = 0;
    for (const char* key : {"live_bytes", "idle_bytes", "holes_bytes", "overhead_bytes"})
      sum += first_figure(status, key);
    return sum == cudasim_card_bytes(0) && sum == first_figure(status, "charge_bytes") &&
           first_figure(status, "idle_bytes") > 0;
  })) << cudasim_card_bytes(0)
      << status;
  EXPECT_GE(first_figure(status, "overhead_bytes"), 2 * kContext);
  EXPECT_GE(first_figure(status, "live_bytes"), 5 * (34 * kMiB));
}

TEST_F(Quota, OnlyTheFirstRefusalIsExplained) {
  Puppet owner;
  Puppet member;
  owner.run("start");
  member.run("start");
  owner.run("allocate", {kGiB});
  for (int i = 0; i < 3; ++i)
    EXPECT_CU_EQ(member.attempt("allocate", {1234 * kMiB}), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_EQ(logged(), 1U);
  for (const std::string& part :
       Settings{"1.2 GiB", "2.0 GiB", "team", "pid " + std::to_string(owner.pid())}) {
    EXPECT_EQ(logged(part), 1U) << part;
  }
}

TEST_F(Quota, InitFailsWithOneLineThatNamesTheCause) {
  std::ofstream(path("file")).close();
  const std::array<std::array<std::string, 2>, 3> cases = {
      {{"HBMSHIM_LIMIT=2 gigs", "HBMSHIM_LIMIT"},
       {"HBMSHIM_RUNTIME_DIR=" + path("file"), path("file")},
       {"HBMSHIM_LIMIT=40M", "context"}}};
  for (const auto& [setting, cause] : cases) {
    ChildProcess job({PUPPET}, {setting, "HBMSHIM_LOG_FILE"}, ChildProcess::Stderr::kCapture);
    job.send("start\nstart");
    job.close_input();
    const auto lines = lines_of(job.read_rest());
    ASSERT_EQ(lines.size(), 3U) << testing::PrintToString(lines);
    EXPECT_NE(lines[0].find(cause), std::string::npos) << lines[0];
    EXPECT_NE(lines[1], "0");
    EXPECT_EQ(lines[2], lines[1]);
  }
}

// Each program runs in a mount namespace of its own, in which a folder of the test's stands in for /etc.
class QuotaCeiling : public Quota {
 protected:
  void SetUp() override {
    Quota::SetUp();
    std::filesystem::create_directory(path("etc"));
    std::error_code may_be_missing;
    std::filesystem::copy("/etc/ld.so.cache", path("etc"), may_be_missing);
    ChildProcess trial(inside({}, {"/bin/true"}), {kWithoutShim}, ChildProcess::Stderr::kCapture);
    const std::string complaint = trial.read_rest();
    if (trial.wait() != 0) GTEST_SKIP() << "no private mount namespace: " << complaint;
    std::ofstream(path("etc/ld.so.preload")) << SHIM "\n";
    std::ofstream(path("etc/hbmshim.conf")) << "limit = 2G\nruntime_dir = " << path("run") << '\n';
  }

  // With nothing in the environment but `settings`, and what a sanitizer needs.
  [[nodiscard]] std::vector<std::string> inside(const Settings& settings,
                                                const std::vector<std::string>& command = {}) const {
    std::vector<std::string> line = {"env", "-i"};
    if (kSanitized)
      line.insert(line.end(), {"ASAN_OPTIONS=verify_asan_link_order=0", "TSAN_OPTIONS=atexit_sleep_ms=0"});
    line.insert(line.end(), settings.begin(), settings.end());
    line.insert(line.end(), {"unshare", "--map-root-user", "--mount", "--propagation=private", "sh", "-c",
                             R"(mount --no-mtab --bind "$0" /etc && exec "$@")", path("etc")});
    line.insert(line.end(), command.begin(), command.end());
    return line;
  }
};

TEST_F(QuotaCeiling, HoldsWithoutAnEnvironmentAndNothingRaisesIt) {
  Puppet job(inside({}), {kWithoutShim});
  job.run("start");
  job.run("allocate", {kGiB});
  for (const std::string& setting : Settings{"HBMSHIM_LIMIT=8G", "HBMSHIM_LIMIT=none", "HBMSHIM_GROUP=mine",
                                             "HBMSHIM_RUNTIME_DIR=" + path("mine"), "HBMSHIM_DISABLE=1"}) {
    Puppet other(inside({setting, "HBMSHIM_LOG_FILE=" + path("log")}), {kWithoutShim});
    other.run("start");
    fill(other);
    EXPECT_TRUE(is_at_limit(other.run("held") + job.run("held"))) << setting;
  }

  ChildProcess raise(inside({}, {COMMAND, "limit", "user-0", "4G"}), {kWithoutShim},
                     ChildProcess::Stderr::kCapture);
  const std::string complaint = raise.read_rest();
  EXPECT_NE(complaint.find("hbmshim.conf"), std::string::npos) << complaint;
  EXPECT_NE(raise.wait(), 0);
  EXPECT_TRUE(is_at_limit(fill(job)));

  // This one sees no ceiling, and so does change the ledger.
  output_of({COMMAND, "limit", "user-0", "4G"}, {kWithoutShim});
  EXPECT_TRUE(is_at_limit(fill(job)));
}

}  // namespace
}  // namespace hbmshim::test
