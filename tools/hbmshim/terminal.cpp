#include "tools/hbmshim/terminal.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <system_error>

#include "shim/config/surroundings.h"
#include "tools/hbmshim/output.h"

namespace hbmshim::command {
namespace {

// The second screen, no cursor, and no wrapping, which wide characters would otherwise cause.
constexpr const char* kTakeScreen = "\033[?1049h\033[?25l\033[?7l";
constexpr const char* kGiveScreenBack = "\033[?7h\033[?25h\033[?1049l";

std::string_view first_characters(std::string_view line, std::size_t count) {
  std::size_t end = 0;
  for (; end < line.size(); ++end) {
    const bool starts_character = (line[end] & 0xc0) != 0x80;
    if (starts_character && count-- == 0) break;
  }
  return line.substr(0, end);
}

Terminal::Event take_keys() {
  std::array<char, 64> buffer{};
  const ssize_t count = read(STDIN_FILENO, buffer.data(), buffer.size());
  if (count <= 0) return Terminal::Event::kQuit;
  const std::string_view keys(buffer.data(), count);
  if (keys.find('q') != std::string_view::npos) return Terminal::Event::kQuit;
  if (keys.ends_with('k') || keys.ends_with("\033[A")) return Terminal::Event::kUp;
  if (keys.ends_with('j') || keys.ends_with("\033[B")) return Terminal::Event::kDown;
  return Terminal::Event::kRedraw;
}

}  // namespace

bool Terminal::is_available() {
  return isatty(STDOUT_FILENO) != 0 && config::environment_view("TERM") != "dumb";
}

Terminal::Size Terminal::size() {
  winsize window{};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) != 0 || window.ws_row == 0 || window.ws_col == 0)
    return {24, 80};
  return {window.ws_row, window.ws_col};
}

void Terminal::draw(const std::vector<std::string>& lines) {
  const Size screen = size();
  std::string frame = "\033[H";
  for (std::size_t row = 0; row < screen.rows; ++row) {
    frame.append(row > 0 ? "\r\n" : "").append("\033[K");
    if (row < lines.size()) frame.append(first_characters(lines[row], screen.columns));
  }
  write_output(frame);
}

Terminal::Terminal() {
  sigset_t wanted;
  sigemptyset(&wanted);
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGWINCH}) sigaddset(&wanted, number);
  signals_ = Descriptor(signalfd(-1, &wanted, SFD_CLOEXEC));
  if (!signals_) throw std::system_error(errno, std::generic_category(), "signalfd");
  pthread_sigmask(SIG_BLOCK, &wanted, &earlier_mask_);
  enter();
}

Terminal::~Terminal() {
  leave();
  pthread_sigmask(SIG_SETMASK, &earlier_mask_, nullptr);
}

void Terminal::enter() {
  if (termios mode{}; tcgetattr(STDIN_FILENO, &mode) == 0) {
    earlier_mode_ = mode;
    mode.c_lflag &= ~(ICANON | ECHO);
    mode.c_cc[VMIN] = 1;
    mode.c_cc[VTIME] = 0;
    tcsetattr(STDIN_FILENO, TCSANOW, &mode);
  }
  std::fputs(kTakeScreen, stdout);
}

void Terminal::leave() {
  std::fputs(kGiveScreenBack, stdout);
  std::fflush(stdout);
  if (earlier_mode_) tcsetattr(STDIN_FILENO, TCSANOW, &*earlier_mode_);
}

Terminal::Event Terminal::take_signal() {
  signalfd_siginfo arrived{};
  if (read(signals_.get(), &arrived, sizeof arrived) <= 0 || arrived.ssi_signo == SIGWINCH)
    return Event::kRedraw;
  if (arrived.ssi_signo != SIGTSTP) return Event::kQuit;
  leave();
  std::raise(SIGSTOP);
  enter();
  return Event::kRedraw;
}

Terminal::Event Terminal::wait(std::chrono::milliseconds timeout) {
  std::array<pollfd, 2> sources = {{{signals_.get(), POLLIN}, {earlier_mode_ ? STDIN_FILENO : -1, POLLIN}}};
  if (poll(sources.data(), sources.size(), static_cast<int>(timeout.count())) <= 0) return Event::kRedraw;
  return sources[0].revents != 0 ? take_signal() : take_keys();
}

}  // namespace hbmshim::command
