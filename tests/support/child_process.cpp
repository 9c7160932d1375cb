#include "tests/support/child_process.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <csignal>
#include <system_error>
#include <utility>

#include "tests/support/emulation.h"

namespace hbmshim::test {
namespace {

using Clock = std::chrono::steady_clock;

bool becomes_ready(int file, short events, Clock::time_point deadline) {
  for (;;) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
    pollfd entry{file, events, 0};
    const int ready = poll(&entry, 1, left > 0 ? static_cast<int>(left) : 0);
    if (ready >= 0 || errno != EINTR) return ready > 0;
  }
}

std::vector<std::string> changed_environment(const std::vector<std::string>& changes) {
  std::vector<std::string> variables;
  for (char** variable = environ; *variable != nullptr; ++variable) variables.emplace_back(*variable);
  for (const std::string& change : changes) {
    const std::string prefix = change.substr(0, change.find('=')) + '=';
    std::erase_if(variables, [&](const std::string& variable) { return variable.starts_with(prefix); });
    if (change.starts_with(prefix)) variables.push_back(change);
  }
  return variables;
}

std::vector<char*> null_terminated(std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  std::transform(strings.begin(), strings.end(), pointers.begin(),
                 [](std::string& text) { return text.data(); });
  return pointers;
}

// A child that has ended must fail the write, not kill the test with SIGPIPE.
ssize_t write_without_signal(int file, std::string_view text) {
  sigset_t broken_pipe;
  sigset_t before;
  sigemptyset(&broken_pipe);
  sigaddset(&broken_pipe, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &broken_pipe, &before);
  const ssize_t written = write(file, text.data(), text.size());
  const timespec at_once{};
  if (written < 0) sigtimedwait(&broken_pipe, nullptr, &at_once);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return written;
}

}  // namespace

std::string this_program() {
  std::array<char, PATH_MAX> path{};
  if (readlink("/proc/self/exe", path.data(), path.size() - 1) < 0) {
    throw std::system_error(errno, std::generic_category(), "/proc/self/exe");
  }
  return path.data();
}

ChildProcess::ChildProcess(std::vector<std::string> command, const std::vector<std::string>& changes,
                           Stderr errors) {
  std::array<int, 2> in{};
  std::array<int, 2> out{};
  if (pipe2(in.data(), O_CLOEXEC) != 0 || pipe2(out.data(), O_CLOEXEC) != 0) {
    throw std::system_error(errno, std::generic_category(), "pipe");
  }
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, in[0], STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, out[1], STDOUT_FILENO);
  if (errors == Stderr::kCapture) posix_spawn_file_actions_adddup2(&actions, out[1], STDERR_FILENO);
  auto environment = changed_environment(changes);
  put_under_emulator(command, environment);
  const int error = posix_spawnp(&pid_, command.at(0).c_str(), &actions, nullptr,
                                 null_terminated(command).data(), null_terminated(environment).data());
  posix_spawn_file_actions_destroy(&actions);
  close(in[0]);
  close(out[1]);
  input_ = in[1];
  output_ = out[0];
  if (error != 0) {
    close_input();
    close(output_);
    throw std::system_error(error, std::generic_category(), command[0]);
  }
}

ChildProcess::~ChildProcess() {
  signal(SIGKILL);
  wait();
  close_input();
  close(output_);
}

bool ChildProcess::send(std::string_view line, Timeout timeout) {
  const Deadline deadline = Clock::now() + timeout;
  const std::string text = std::string(line) + '\n';
  for (std::string_view rest = text; !rest.empty();) {
    if (input_ < 0 || !becomes_ready(input_, POLLOUT, deadline)) return false;
    const ssize_t written = write_without_signal(input_, rest.substr(0, PIPE_BUF));
    if (written < 0) return false;
    rest.remove_prefix(written);
  }
  return true;
}

bool ChildProcess::read_more(Deadline deadline) {
  std::array<char, PIPE_BUF> buffer{};
  if (!becomes_ready(output_, POLLIN, deadline)) return false;
  const ssize_t count = read(output_, buffer.data(), buffer.size());
  if (count > 0) unread_.append(buffer.data(), count);
  return count > 0;
}

std::optional<std::string> ChildProcess::read_line(Timeout timeout) {
  const Deadline deadline = Clock::now() + timeout;
  while (unread_.find('\n') == std::string::npos) {
    if (!read_more(deadline)) return std::nullopt;
  }
  std::string line = unread_.substr(0, unread_.find('\n'));
  unread_.erase(0, line.size() + 1);
  return line;
}

bool ChildProcess::has_output(Timeout timeout) {
  const auto line = read_line(timeout);
  if (line) unread_.insert(0, *line + "\n");
  return line.has_value();
}

std::optional<std::string> ChildProcess::ask(std::string_view line, Timeout timeout) {
  return send(line, timeout) ? read_line(timeout) : std::nullopt;
}

std::string ChildProcess::read_rest(Timeout timeout) {
  const Deadline deadline = Clock::now() + timeout;
  while (read_more(deadline) && Clock::now() < deadline) {
  }
  return std::exchange(unread_, {});
}

void ChildProcess::close_input() {
  if (input_ >= 0) close(std::exchange(input_, -1));
}

void ChildProcess::signal(int number) const {
  if (!status_) kill(pid_, number);
}

std::optional<int> ChildProcess::wait(Timeout timeout) {
  const Deadline deadline = Clock::now() + timeout;
  while (!status_) {
    int status = 0;
    if (waitpid(pid_, &status, WNOHANG) == pid_) {
      status_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    } else if (Clock::now() >= deadline) {
      break;
    } else if (!read_more(Clock::now())) {  // A child cannot end while it waits for room in the pipe.
      usleep(1000);
    }
  }
  return status_;
}

}  // namespace hbmshim::test
