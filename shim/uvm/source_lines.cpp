#include "shim/uvm/source_lines.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "shim/base/background.h"
#include "shim/base/descriptor.h"
#include "shim/config/surroundings.h"
#include "shim/config/text.h"
#include "tracer/format/header.h"
#include "tracer/format/managed.h"

namespace hbmshim::uvm {
namespace {

constexpr auto kCommandTimeout = std::chrono::seconds(5);
constexpr std::size_t kLongestAnswer = 1 << 20;

// A trace with one region for each stack.
std::string trace_of(const std::vector<trace::PlacedFrames>& stacks) {
  std::string records;
  const auto add = [&](const auto& record) {
    const std::size_t start = records.size();
    records.resize(start + trace::encoded_bound(record));
    records.resize(trace::encode(records.data() + start, 0, record) - records.data());
  };
  add(trace::Process{});
  trace::Id modules = 0;
  trace::Id regions = 0;
  for (const trace::PlacedFrames& frames : stacks) {
    trace::NativeStack stack;
    for (const auto& [module, address] : frames) {
      add(module);
      stack.frames.push_back({++modules, address});
    }
    add(stack);
    add(trace::Region{.origin = {.native = ++regions}});
  }
  trace::Checksum checksum;
  checksum.add(records);
  const trace::Header header{
      .ending = trace::Ending::kExited,
      .commit = trace::Commit{sizeof header + records.size(), checksum.value()}.word()};
  return std::string(reinterpret_cast<const char*>(&header), sizeof header) + records;
}

// Where the command looks for the library, the other way round.
std::string find_command() {
  Dl_info self{};
  if (dladdr(&kLongestAnswer, &self) == 0 || self.dli_fname[0] != '/') return {};
  const std::string library = self.dli_fname;
  for (const char* rest : {"/../bin/hbmshim", "/hbmshim"}) {
    std::string command = library.substr(0, library.rfind('/')) + rest;
    if (access(command.c_str(), X_OK) == 0) return command;
  }
  return {};
}

// A handler of the program's would hear of a child that it does not know, and a write past the limit on file
// sizes is a SIGXFSZ.
bool would_go_unnoticed() {
  struct sigaction on_child {};
  rlimit file_size{};
  sigset_t blocked{};  // as it is for signalfd and sigwait
  return sigaction(SIGCHLD, nullptr, &on_child) == 0 && on_child.sa_handler == SIG_DFL &&
         pthread_sigmask(SIG_BLOCK, nullptr, &blocked) == 0 && sigismember(&blocked, SIGCHLD) == 0 &&
         getrlimit(RLIMIT_FSIZE, &file_size) == 0 && file_size.rlim_cur == RLIM_INFINITY;
}

bool run_command(std::string command, int input, int output) {
  std::string action = "name-sites";
  const std::array<char*, 3> arguments = {command.data(), action.data(), nullptr};
  // Only what it needs to find libdw: the command must not be preloaded.
  std::string search_path = "LD_LIBRARY_PATH=" + std::string(config::environment_view("LD_LIBRARY_PATH"));
  const std::array<char*, 2> environment = {search_path.data(), nullptr};
  posix_spawn_file_actions_t files;
  if (posix_spawn_file_actions_init(&files) != 0) return false;
  pid_t child = 0;
  const bool started =
      posix_spawn_file_actions_adddup2(&files, input, STDIN_FILENO) == 0 &&
      posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO) == 0 &&
      posix_spawn_file_actions_addopen(&files, STDERR_FILENO, "/dev/null", O_WRONLY, 0) == 0 &&
      posix_spawn(&child, command.c_str(), &files, nullptr, arguments.data(), environment.data()) == 0;
  posix_spawn_file_actions_destroy(&files);
  if (!started) return false;

  int status = -1;
  const auto has_ended = [&] { return waitpid(child, &status, WNOHANG) != 0; };
  if (!poll_until({kCommandTimeout, std::chrono::milliseconds(1)}, has_ended)) kill(child, SIGKILL);
  return status == 0;
}

}  // namespace

std::vector<std::string> source_lines(const std::vector<trace::PlacedFrames>& stacks) {
  std::vector<std::string> lines(stacks.size());
  const std::string command = find_command();
  if (std::ranges::all_of(stacks, &trace::PlacedFrames::empty) || command.empty() || !would_go_unnoticed())
    return lines;

  const std::string question = trace_of(stacks);
  const Descriptor input(memfd_create("hbmshim-sites", MFD_CLOEXEC));
  const Descriptor output(memfd_create("hbmshim-lines", MFD_CLOEXEC));
  if (write(input.get(), question.data(), question.size()) != static_cast<ssize_t>(question.size()) ||
      !run_command(command, input.get(), output.get()))
    return lines;
  std::string answer(kLongestAnswer, '\0');
  answer.resize(std::max<ssize_t>(0, pread(output.get(), answer.data(), answer.size(), 0)));
  const std::vector<std::string_view> parts = config::split_at('\n', answer);
  if (parts.size() == stacks.size() + 1) lines.assign(parts.begin(), parts.end() - 1);
  return lines;
}

}  // namespace hbmshim::uvm
