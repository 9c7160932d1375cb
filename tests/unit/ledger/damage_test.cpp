// Ledgers that cannot be trusted, when found and while in use.
#include <sys/resource.h>
#include <sys/stat.h>

#include <random>

#include "shim/base/log.h"
#include "tests/unit/ledger/ledger_test.h"

namespace hbmshim::ledger {
namespace {

struct Harm {
  const char* name;
  std::int64_t offset;
  std::size_t overwritten;  // 0: the file is cut, or lengthened, to `offset`
  char byte;
  const char* cause;
};

void PrintTo(const Harm& harm, std::ostream* stream) { *stream << harm.name; }

constexpr const char* kBadRecord = "is corrupt: a process's record fails its check";
constexpr std::array<Harm, 13> kHarms = {{
    {"Emptied", 0, 0, 0, "is truncated"},
    {"CutInTheTables", charge_offset(0, 1), 0, 0, "is truncated"},
    {"CutBeforeTheLog", kLogOffset, 0, 0, "is truncated"},
    {"CutInTheLog", kLogOffset + 5, 0, 0, "is truncated"},
    {"Lengthened", std::int64_t{1} << 36, 0, 0, "is corrupt: it is too long"},
    {"Magic", 0, 1, 'x', "is corrupt: it does not start as a ledger does"},
    {"Version", 8, 1, 2, "has format version 2, and this hbmshim reads version 1"},
    {"HeaderCheck", 16, 8, 0, "is corrupt: its header fails its check"},
    {"Limit", kLogOffset + offsetof(CardEntry, limit), 4, 'x', "is corrupt: a card's entry fails its check"},
    {"Identity", member_offset(1) + 20, 1, 1, kBadRecord},
    {"Charge", charge_offset(0, 1) + offsetof(ChargeRecord, charge), 1, 0, kBadRecord},
    {"ChargesZeroed", charge_offset(0, 0), 4096, 0, kBadRecord},
    {"AllOnes", 0, kLogOffset + 128, -1, "is corrupt: it does not start as a ledger does"},
}};

// The lines that `work` logs.
std::string logged(FunctionRef<void()> work) {
  [[maybe_unused]] static const int opened = log::open(config::LogLevel::kWarn, "");
  testing::internal::CaptureStderr();
  work();
  return testing::internal::GetCapturedStderr();
}

class Damaged : public LedgerTest, public testing::WithParamInterface<Harm> {
 protected:
  void SetUp() override {
    holder_->set(0, 60);
    ASSERT_TRUE(watcher_->try_raise(0, 10));
    const Harm& harm = GetParam();
    const Descriptor file = open_ledger();
    const std::string bytes(harm.overwritten, harm.byte);
    ASSERT_NE(bytes.empty() ? ftruncate(file.get(), harm.offset)
                            : pwrite(file.get(), bytes.data(), bytes.size(), harm.offset),
              -1);
  }

  std::unique_ptr<Ledger> watcher_ = join();
  std::unique_ptr<Ledger> holder_ = join();
};

TEST_P(Damaged, IsRefusedWhileItHasMembersAndReplacedAfterwards) {
  EXPECT_EQ(refusal(), GetParam().cause);
  EXPECT_EQ(read_all_groups(folder_.path()).problems,
            std::vector{"the ledger '" + path_ + "' " + GetParam().cause});
  EXPECT_FALSE(change_limit(500));
  watcher_.reset();
  holder_.reset();
  EXPECT_TRUE(join()->try_raise(0, 100));
}

TEST_P(Damaged, StillBindsItsMembersWhoMendIt) {
  logged([&] {
    EXPECT_FALSE(watcher_->try_raise(0, 41));
    EXPECT_TRUE(watcher_->try_raise(0, 40));
    EXPECT_EQ(watcher_->report().cards.at(0).members.size(), 2);
    usleep(110'000);
    EXPECT_EQ(watcher_->balance(0).limit, 100);
    EXPECT_EQ(watcher_->balance(0).others, 60);
  });
  logged([&] { EXPECT_FALSE(holder_->try_raise(0, 61)); });
  EXPECT_EQ(join()->balance(0).others, 100);
}

INSTANTIATE_TEST_SUITE_P(, Damaged, testing::ValuesIn(kHarms), testing::PrintToStringParamName());

using Untrusted = LedgerTest;

TEST_F(Untrusted, RandomDamageNeverLoosensTheLimitAndWarnsOnce) {
  const auto watcher = join();
  const auto holder = join();
  holder->set(0, 60);
  ASSERT_TRUE(watcher->try_raise(0, 10));
  const Descriptor file = open_ledger();
  std::mt19937 random(3);
  const std::string lines = logged([&] {
    for (int round = 0; round < 300; ++round) {
      const std::array<std::int64_t, 4> targets = {0, member_offset(0), charge_offset(0, 0), kLogOffset};
      const std::int64_t offset = targets[random() % targets.size()] + random() % 512;
      const std::uint64_t noise = random();
      ASSERT_NE(round % 10 == 0 ? ftruncate(file.get(), offset) : pwrite(file.get(), &noise, 8, offset), -1);
      ASSERT_FALSE(watcher->try_raise(0, 41));
    }
  });
  EXPECT_EQ(lines.substr(lines.find("warning")),
            "warning: the ledger '" + path_ +
                "' was damaged while in use; keeping the last good limit and sums, and mending it\n");
}

TEST_F(Untrusted, ALinkIsNotFollowed) {
  const std::string target = folder_.write("target", "precious");
  std::filesystem::create_symlink(target, path_);
  EXPECT_EQ(refusal(), "is a symbolic link");
  sweep(folder_.path());
  EXPECT_EQ(std::filesystem::file_size(path_), 8);
  std::filesystem::remove(target);
  EXPECT_EQ(refusal(), "is a symbolic link");
}

TEST_F(Untrusted, OnlyARegularFileWillDo) {
  ASSERT_EQ(mkfifo(path_.c_str(), 0600), 0);
  EXPECT_EQ(refusal(), "is not a regular file");
  EXPECT_EQ(read_all_groups(folder_.path()).problems.size(), 1);
  std::filesystem::remove(path_);
  std::filesystem::create_directory(path_);
  EXPECT_EQ(refusal(), "is not a regular file");
}

TEST_F(Untrusted, AnotherUsersFileIsNeitherUsedNorSwept) {
  join();
  const uid_t other = geteuid() + 1;
  if (chown(path_.c_str(), other, -1) != 0) GTEST_SKIP() << "only root can give a file away";
  sweep(folder_.path());
  EXPECT_EQ(refusal(), "belongs to another user, " + std::to_string(other));
}

TEST_F(Untrusted, AFileSizeLimitIsAnErrorAndNoSignal) {
  const Shared<std::atomic<int>> outcome;
  const Forked child([&] {
    const rlimit small = {4096, 4096};
    setrlimit(RLIMIT_FSIZE, &small);
    *outcome = refusal() == "cannot be written: the file size limit (ulimit -f) is too low" ? 1 : 2;
  });
  ASSERT_TRUE(eventually([&] { return *outcome != 0; }));
  EXPECT_EQ(*outcome, 1);
}

TEST_F(Untrusted, ARemovedLedgerStillBindsItsMembers) {
  const auto first = join();
  const auto second = join();
  std::filesystem::remove(path_);
  EXPECT_NE(logged([&] { first->set(0, 70); }).find("was removed"), std::string::npos);
  logged([&] { EXPECT_FALSE(second->try_raise(0, 31)); });
}

TEST_F(Untrusted, AFileThatTakesOverTheDescriptorIsNotWritten) {
  const auto holder = join();
  holder->set(0, 60);
  const auto ledger = join();
  const std::string precious = folder_.write("precious", "");
  ASSERT_GE(dup2(Descriptor(open(precious.c_str(), O_RDWR)).get(), ledger->descriptor()), 0);
  const std::string lines = logged([&] {
    EXPECT_TRUE(ledger->try_raise(0, 40));
    EXPECT_FALSE(ledger->try_raise(0, 41));
  });
  EXPECT_NE(lines.find("was closed by the program"), std::string::npos);
  EXPECT_EQ(std::filesystem::file_size(precious), 0);
}

}  // namespace
}  // namespace hbmshim::ledger
