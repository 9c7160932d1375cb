// `hbmshim top`, on a pseudo-terminal and without one.
#include <poll.h>
#include <pty.h>

#include <array>
#include <csignal>

#include "shim/base/descriptor.h"
#include "tests/command/monitoring_test.h"

namespace hbmshim::test {
namespace {

class Top : public MonitoringTest {
 protected:
  ChildProcess start_on_terminal(unsigned short rows, unsigned short columns) {
    const winsize size = {rows, columns};
    int outer = -1;
    int inner = -1;
    std::array<char, 256> name{};
    EXPECT_EQ(openpty(&outer, &inner, name.data(), nullptr, &size), 0);
    outer_ = Descriptor(outer);
    inner_ = Descriptor(inner);
    return ChildProcess(
        {"env", "-i", variables_[0], "/bin/sh", "-c", R"(exec "$0" top <"$1" >"$1")", command_, name.data()});
  }

  // Reads on until `text` has been drawn. `screen_` is then all that this call has read.
  testing::AssertionResult shows(const std::string& text) {
    screen_.clear();
    std::array<char, 4096> buffer{};
    pollfd output = {outer_.get(), POLLIN};
    for (int reads = 0; reads < 100 && !has(screen_, text) && poll(&output, 1, 30'000) > 0; ++reads) {
      screen_.append(buffer.data(), std::max<ssize_t>(read(outer_.get(), buffer.data(), buffer.size()), 0));
    }
    return has(screen_, text);
  }

  void press(char key) const { EXPECT_EQ(write(outer_.get(), &key, 1), 1); }

  bool echoes() const {
    termios mode{};
    return tcgetattr(inner_.get(), &mode) == 0 && (mode.c_lflag & ECHO) != 0;
  }

  Descriptor outer_;
  Descriptor inner_;
  std::string screen_;
};

TEST_F(Top, PrintsOnceWithoutATerminal) {
  add_member("train");
  const Outcome once = monitor({"top"});
  EXPECT_EQ(once, monitor({"status"}));
  EXPECT_TRUE(has(once.output, "Group train"));
}

TEST_F(Top, FollowsChangesUntilQ) {
  ChildProcess top = start_on_terminal(24, 80);
  ASSERT_TRUE(shows(geteuid() == 0 ? "No group is running" : "No group of yours is running"));
  EXPECT_FALSE(echoes());
  add_member("train");
  EXPECT_TRUE(shows("1024 MiB of 4096 MiB"));
  press('q');
  EXPECT_TRUE(shows("\033[?25h\033[?1049l"));
  EXPECT_EQ(top.wait(), 0);
  EXPECT_TRUE(echoes());
}

TEST_F(Top, RestoresTheTerminalOnASignal) {
  for (const int number : {SIGINT, SIGTERM}) {
    ChildProcess top = start_on_terminal(1, 1);
    ASSERT_TRUE(shows("\033[KN"));
    top.signal(number);
    EXPECT_TRUE(shows("\033[?1049l"));
    EXPECT_EQ(top.wait(), 0);
    EXPECT_TRUE(echoes());
  }
}

TEST_F(Top, DropsColumnsAndScrollsOnASmallTerminal) {
  add_member("train");
  const ChildProcess top = start_on_terminal(4, 40);
  ASSERT_TRUE(shows("lines 1-3 of 6"));
  EXPECT_TRUE(has(screen_, "    PID CHARGE   LIVE   IDLE  COMMAND"));
  EXPECT_FALSE(has(screen_, kFirstUuid));
  press('j');
  EXPECT_TRUE(shows("lines 2-4 of 6"));
}

}  // namespace
}  // namespace hbmshim::test
