#include "tests/preload/support/shim_test.h"

#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <thread>
#include <utility>

namespace hbmshim::test {

void ShimTest::SetUp() {
  static bool process_used = false;
  ASSERT_FALSE(std::exchange(process_used, true)) << "each test needs its own process: use ctest";
  ASSERT_NE(dlopen(SHIM, RTLD_LAZY | RTLD_NOLOAD), nullptr) << "the library is not preloaded: use ctest";

  Settings inherited;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string variable = *entry;
    for (const char* prefix : {"HBMSHIM_", "CUDASIM_", "CUDA_VISIBLE_DEVICES"}) {
      if (variable.starts_with(prefix)) inherited.push_back(variable.substr(0, variable.find('=')));
    }
  }
  set(inherited);

  std::string folder = testing::TempDir() + "hbmshim-test-XXXXXX";
  ASSERT_NE(mkdtemp(folder.data()), nullptr);
  folder_ = folder;
  set({"CUDASIM_DEVICES=1G", "CUDASIM_STATE=" + path("cards"), "HBMSHIM_POOL=grow",
       "HBMSHIM_RUNTIME_DIR=" + path("run"), "HBMSHIM_LOG_FILE=" + path("log")});
}

void ShimTest::TearDown() {
  cudasim_reset();
  if (folder_.empty()) return;
  if (HasFailure() && logged() > 0) std::cout << "The log:\n" << std::ifstream(path("log")).rdbuf();
  // Moved away first, or this process's library would mend its runtime folder meanwhile.
  std::filesystem::rename(folder_, folder_ + ".ended");
  std::error_code one_was_too_late;
  std::filesystem::remove_all(folder_ + ".ended", one_was_too_late);
}

// NOLINTBEGIN(concurrency-mt-unsafe): tests call it before they start a thread
void ShimTest::set(const Settings& settings) {
  for (const std::string& setting : settings) {
    const size_t equals = setting.find('=');
    if (equals == std::string::npos) {
      unsetenv(setting.c_str());
    } else {
      setenv(setting.substr(0, equals).c_str(), setting.c_str() + equals + 1, 1);
    }
  }
}
// NOLINTEND(concurrency-mt-unsafe)

unsigned ShimTest::fail_each_call(unsigned stride, const std::function<int(unsigned)>& scene) const {
  for (unsigned nth = stride;; nth += stride) {
    set({"CUDASIM_STATE=" + path("cards" + std::to_string(nth))});
    const int status = in_forked_child([&] { return scene(nth); });
    if (status == 0) continue;
    EXPECT_EQ(status, kNothingFailed) << "call " << nth;
    return nth;
  }
}

CUcontext ShimTest::start(const Settings& settings) {
  set(settings);
  MUST(cuInit(0));
  return use_device(0);
}

size_t ShimTest::logged(const std::string& part) const {
  std::ifstream log(path("log"));
  size_t count = 0;
  for (std::string line; std::getline(log, line);) count += line.find(part) != std::string::npos ? 1 : 0;
  return count;
}

std::string ShimTest::hiding(const std::string& library) const {
  std::ofstream(path(library)).close();  // the loader stops at a file that is too short
  return "LD_LIBRARY_PATH=" + folder_ + ":" SIMULATOR_FOLDER;
}

bool eventually(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + kDeadline;
  for (std::chrono::microseconds pause(100); !condition();
       pause = std::min(2 * pause, decltype(pause)(2000))) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(pause);
  }
  return true;
}

std::vector<meeting::Seat> seats() {
  const char* folder = std::getenv("HBMSHIM_RUNTIME_DIR");  // NOLINT(concurrency-mt-unsafe): only read by now
  return meeting::read_all_seats(folder != nullptr ? folder : "");
}

void ring_all() {
  for (const meeting::Seat& seat : seats()) meeting::ring(seat.id);
}

void let_keeper_run() {
  constexpr int kCallsInFourRounds = 12;  // with the lookout's
  const auto enough = cudasim_calls("cuMemGetInfo") + kCallsInFourRounds;
  const auto has_run = [&] {
    ring_all();
    return cudasim_calls("cuMemGetInfo") >= enough;
  };
  if (!eventually(has_run)) throw std::runtime_error("no keeper runs");
}

size_t settled_pool() {
  size_t mapped = 0;
  const bool settled = eventually([&] {
    mapped = mapped_bytes();
    let_keeper_run();
    return mapped == mapped_bytes();
  });
  if (!settled) throw std::runtime_error("the pool keeps changing");
  return mapped;
}

std::future<void> on_thread(std::function<void()> work) {
  CUcontext context = nullptr;
  MUST(cuCtxGetCurrent(&context));
  return std::async(std::launch::async, [context, work = std::move(work)] {
    MUST(cuCtxSetCurrent(context));
    work();
  });
}

bool is_done(const std::future<void>& work, std::chrono::seconds patience) {
  return work.wait_for(patience) == std::future_status::ready;
}

int in_forked_child(const std::function<int()>& work) {
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    alarm(kDeadline.count());
    try {
      _exit(work());
    } catch (const std::exception& error) {
      std::fprintf(stderr, "in the forked child: %s\n", error.what());
      _exit(1);
    }
  }
  int status = 0;
  return child > 0 && waitpid(child, &status, 0) == child && WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

std::string output_of(const std::vector<std::string>& command, const Settings& settings) {
  ChildProcess child(command, settings, ChildProcess::Stderr::kCapture);
  child.close_input();
  std::string output = child.read_rest();
  EXPECT_EQ(child.wait(), 0) << command[0] << " printed:\n" << output;
  return output;
}

std::vector<std::string> lines_of(const std::string& text) {
  std::istringstream stream(text);
  std::vector<std::string> lines;
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

Puppet::Puppet(const Settings& settings) : ChildProcess({PUPPET}, settings) {}

Puppet::Puppet(std::vector<std::string> launcher, const Settings& settings)
    : ChildProcess((launcher.emplace_back(PUPPET), launcher), settings) {}

uint64_t Puppet::run(const std::string& command, const Numbers& arguments) {
  must(attempt(command, arguments), ("the puppet's " + command).c_str());
  return reply_.empty() ? 0 : reply_[0];
}

CUresult Puppet::attempt(const std::string& command, const Numbers& arguments) {
  begin(command, arguments);
  return finish();
}

void Puppet::begin(const std::string& command, const Numbers& arguments) {
  std::string line = command;
  for (const uint64_t argument : arguments) line += " " + std::to_string(argument);
  if (!send(line)) throw std::runtime_error("the puppet does not take " + line);
}

CUresult Puppet::finish() {
  std::istringstream line(read_line().value_or(""));
  int result = 0;
  if (!(line >> result)) throw std::runtime_error("the puppet does not answer");
  reply_.clear();
  for (uint64_t number = 0; line >> number;) reply_.push_back(number);
  return static_cast<CUresult>(result);
}

void Puppet::stop() {
  signal(SIGSTOP);
  siginfo_t info{};
  waitid(P_PID, pid(), &info, WSTOPPED | WEXITED | WNOWAIT);
}

}  // namespace hbmshim::test
