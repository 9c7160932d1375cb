// The program runs as if it had been started directly.
#include <csignal>

#include "tests/command/command_test.h"

namespace hbmshim::test {
namespace {

using Program = CommandTest;

TEST_F(Program, GetsItsArgumentsUntouched) {
  const Strings program = {"printf", "<%s>", "--help", "--pool", "--", "", "a b", "[a,b]", "++", "run"};
  for (Strings line : {Strings{"run", "--"}, Strings{"run"}, Strings{"run", "--pool", "off", "--zero"}}) {
    line.insert(line.end(), program.begin(), program.end());
    EXPECT_EQ(hbmshim(line), (Outcome{0, "<--help><--pool><--><><a b><[a,b]><++><run>"}));
  }
}

TEST_F(Program, DecidesTheExitStatus) {
  EXPECT_EQ(hbmshim({"run", "--", "sh", "-c", "exit 42"}), (Outcome{42, ""}));
}

TEST_F(Program, HasTheCommandsProcessItsInputAndItsSignals) {
  ChildProcess child = start({"run", "--", "sh", "-c", "echo $$; exec cat"});
  EXPECT_EQ(child.read_line(), std::to_string(child.pid()));
  EXPECT_EQ(child.ask("hello"), "hello");
  child.signal(SIGTERM);
  EXPECT_EQ(child.wait(), 128 + SIGTERM);
}

TEST_F(Program, ThatCannotStartGivesAShellsStatus) {
  folder_.write("data.txt", "");
  EXPECT_EQ(hbmshim({"run", "--", "no-such-program"}),
            refused("cannot run 'no-such-program': No such file or directory", 127));
  EXPECT_EQ(hbmshim({"run", "--", "./data.txt"}), refused("cannot run './data.txt': Permission denied", 126));
}

}  // namespace
}  // namespace hbmshim::test
