// Group names, and what is made and removed in the runtime folder.
#include <sys/stat.h>

#include "tests/unit/ledger/ledger_test.h"

namespace hbmshim::ledger {
namespace {

using RuntimeFolder = LedgerTest;

TEST_F(RuntimeFolder, AnyNameGetsALedgerOfItsOwnInside) {
  const std::set<std::string> groups = {"",
                                        ".",
                                        "..",
                                        "../escape",
                                        "/etc/passwd",
                                        "a/b",
                                        "a%2Fb",
                                        "Job",
                                        "job",
                                        "%",
                                        std::string("a\0b", 3),
                                        "a",
                                        "\n\033[2J",
                                        std::string(kMaxGroupBytes, '\xff')};
  std::vector<std::unique_ptr<Ledger>> members;
  for (const std::string& group : groups) {
    members.push_back(join({numbered_card(0, 100)}, group));
    EXPECT_TRUE(members.back()->try_raise(0, 100));
  }
  EXPECT_EQ(files().size(), groups.size());
  std::set<std::string> listed;
  for (const GroupReport& group : read_all_groups(folder_.path()).groups) listed.insert(group.name);
  EXPECT_EQ(listed, groups);
}

TEST_F(RuntimeFolder, ALongerNameIsRefused) {
  std::string why_not;
  EXPECT_FALSE(Ledger::join(folder_.path(), std::string(65, 'a'), {}, why_not));
  EXPECT_TRUE(why_not.ends_with("is longer than 64 bytes")) << why_not;
}

TEST_F(RuntimeFolder, OneThatCannotBeUsedIsNamed) {
  const std::string file = folder_.write("file", "");
  std::string why_not;
  EXPECT_FALSE(Ledger::join(file, "job", {}, why_not));
  EXPECT_EQ(why_not, "the folder for the ledger cannot be used: '" + file +
                         "': Not a directory; HBMSHIM_RUNTIME_DIR names another folder");
  EXPECT_EQ(read_all_groups(file).problems.size(), 1);
}

TEST_F(RuntimeFolder, LookingCreatesNothing) {
  std::string why_not;
  for (const std::string& folder : {folder_.path(), folder_.path() + "/missing"}) {
    EXPECT_FALSE(read_group(folder, "job", why_not));
    sweep(folder);
  }
  EXPECT_EQ(why_not, "");
  EXPECT_EQ(files(), std::set<std::string>{});
}

TEST_F(RuntimeFolder, ALedgerIsPrivateAndHasItsBlocks) {
  const auto member = join();
  struct stat status {};
  ASSERT_EQ(stat(path_.c_str(), &status), 0);
  EXPECT_EQ(status.st_mode & 0777, 0600);
  EXPECT_GE(status.st_blocks * 512, status.st_size);
}

TEST_F(RuntimeFolder, ANewLedgerSweepsOnlyWhatIsDeadAndOurs) {
  std::set<std::string> kept = {"notes.txt", "hbmshim-.txt", "my.ledger", "hbmshim-a b.ledger",
                                "hbmshim-%4.ledger"};
  for (const std::string& name : kept) folder_.write(name, "");
  const auto living = join({}, "living");
  join({}, "dead");
  folder_.write(draft_name(1), "");
  folder_.write(retired_name(2), "");

  const auto member = join();
  kept.insert({ledger_name("living"), ledger_name("job")});
  EXPECT_EQ(files(), kept);
}

}  // namespace
}  // namespace hbmshim::ledger
