// How the command finds the library and gets it loaded.
#include "tests/command/command_test.h"

namespace hbmshim::test {
namespace {

class Library : public CommandTest {
 protected:
  // The copies of the library that a child of the program really has in memory.
  Outcome loaded() const {
    return hbmshim({"run", "--", "sh", "-c", "grep -o '/.*/libhbmshim.so$' /proc/self/maps | sort -u"});
  }

  Outcome preload_after(const std::string& before) const {
    return hbmshim({"run", "--", "printenv", "LD_PRELOAD"}, {"LD_PRELOAD=" + before});
  }

  void install_under(const std::string& prefix) {
    command_ = install(BUILT_COMMAND, prefix + "/bin/hbmshim");
    library_ = install(INERT_LIBRARY, prefix + "/lib/libhbmshim.so");
  }
};

TEST_F(Library, IsSoughtInLibThenLib64ThenBesideTheCommand) {
  const std::string in_lib64 = install(INERT_LIBRARY, "lib64/libhbmshim.so");
  const std::string beside = install(INERT_LIBRARY, "bin/libhbmshim.so");
  for (const std::string& expected : {library_, in_lib64, beside}) {
    EXPECT_EQ(loaded(), printed(expected));
    std::filesystem::remove(expected);
  }
  const std::string& prefix = folder_.path();
  EXPECT_EQ(loaded(), refused("no readable libhbmshim.so in " + prefix + "/lib, " + prefix + "/lib64, " +
                              prefix + "/bin"));
}

TEST_F(Library, IsFoundThroughALinkToTheCommand) {
  command_ = folder_.place("home/bin/shim");
  std::filesystem::create_symlink("../../bin/hbmshim", command_);
  EXPECT_EQ(loaded(), printed(library_));
}

TEST_F(Library, IsFoundInTheBuildFolder) {
  command_ = BUILT_COMMAND;
  // The command looks for the library before it looks for the program.
  EXPECT_EQ(hbmshim({"run", "--", "no-such-program"}).status, 127);
}

TEST_F(Library, GoesLastAndOnce) {
  const std::string first = install(INERT_LIBRARY, "libfirst.so");
  const std::string second = install(INERT_LIBRARY, "libsecond.so");
  const std::string other_copy = install(INERT_LIBRARY, "old/libhbmshim.so");
  const Outcome all_three = printed(first + ":" + second + ":" + library_);
  EXPECT_EQ(preload_after(""), printed(library_));
  EXPECT_EQ(preload_after(first + ":" + second), all_three);
  EXPECT_EQ(preload_after(" " + first + "  " + second + ":"), all_three);
  EXPECT_EQ(preload_after(library_ + ":" + first + ":" + other_copy + ":" + second), all_three);
}

TEST_F(Library, LeavesTheSearchPathAlone) {
  EXPECT_EQ(hbmshim({"run", "--", "printenv", "LD_LIBRARY_PATH"}), (Outcome{1, ""}));
  EXPECT_EQ(hbmshim({"run", "--", "printenv", "LD_LIBRARY_PATH"}, {"LD_LIBRARY_PATH=/a::/b"}),
            printed("/a::/b"));
}

TEST_F(Library, LoadsFromAFolderWithASpace) {
  install_under("my tools");
  EXPECT_EQ(loaded(), printed(library_));
  EXPECT_EQ(hbmshim({"run", "--", command_, "run", "--", "printenv", "LD_PRELOAD", "LD_LIBRARY_PATH"},
                    {"LD_LIBRARY_PATH=/a"}),
            printed("libhbmshim.so\n/a:" + folder_.path() + "/my tools/lib"));
}

TEST_F(Library, IsRefusedWhereTheLoaderWouldMisreadItsPath) {
  for (const char* prefix : {"a:b", "$LIB", "a b;c"}) {
    install_under(prefix);
    const Outcome outcome = loaded();
    EXPECT_EQ(outcome.status, 125);
    EXPECT_TRUE(outcome.output.starts_with("hbmshim: error: cannot preload " + library_ + ": ")) << outcome;
  }
}

}  // namespace
}  // namespace hbmshim::test
