// The fixture of the whole-process tests. The program runs with the library preloaded, and each test needs a
// process of its own, as ctest gives it: the library and the simulator read the environment once, at cuInit.
#pragma once

#include <chrono>
#include <functional>
#include <future>
#include <string>
#include <vector>

#include "shim/meeting/neighbours.h"
#include "tests/preload/support/calls.h"
#include "tests/support/child_process.h"
#include "tests/support/cuda_test.h"
#include "tests/support/kernels.h"

namespace hbmshim::test {

// Each is "NAME=value", or "NAME" to remove a variable.
using Settings = std::vector<std::string>;

inline constexpr const char* kWithoutShim = "LD_PRELOAD";
inline constexpr const char* kCommandsDriver = "LD_LIBRARY_PATH=" COMMANDS_SIMULATOR_FOLDER;
inline constexpr const char* kFirstCard = "51d00000-0000-4000-8000-000000000000";
inline constexpr std::chrono::seconds kDeadline{20};
inline constexpr bool kSanitized = SANITIZED;

// One card of 1 GiB, of which a context takes 64 MiB, and a pool that grows. Files are in a private folder.
class ShimTest : public testing::Test {
 protected:
  void SetUp() override;
  void TearDown() override;

  // For this process and those that it starts.
  static void set(const Settings& settings);
  // set, cuInit, and use_device(0).
  static CUcontext start(const Settings& settings = {});

  [[nodiscard]] std::string path(const std::string& name) const { return folder_ + "/" + name; }
  // The number of lines in the log, which all of a test's processes share, that contain `part`.
  [[nodiscard]] size_t logged(const std::string& part = "") const;
  // A setting under which a process cannot load this library, whatever the machine has installed.
  [[nodiscard]] std::string hiding(const std::string& library) const;

  // Runs `scene` in a forked child on fresh cards, with `stride`, twice that, and so on as the number of the
  // driver call that is to fail, until it returns kNothingFailed. Returns that number. The keeper's calls are
  // counted too, so the same number is not always the same call.
  static constexpr int kNothingFailed = 3;
  unsigned fail_each_call(unsigned stride, const std::function<int(unsigned)>& scene) const;

 private:
  std::string folder_;
};

// A test that runs once for each Case, which has a `name`.
template <typename Case>
class ShimTestWith : public ShimTest, public testing::WithParamInterface<Case> {};
inline constexpr auto kByName = [](const auto& info) { return std::string(info.param.name); };

struct FreeMode {
  const char* name;
  const char* setting;
};
inline constexpr FreeMode kFreeModes[] = {{"Sync", "HBMSHIM_FREE=sync"}, {"Ordered", "HBMSHIM_FREE=ordered"}};

// Whether the condition comes true before the deadline.
bool eventually(const std::function<bool()>& condition);
// Of the processes in the test's runtime folder.
std::vector<meeting::Seat> seats();
// Wakes their keepers for a round.
void ring_all();
// Returns once the keeper has had time to act. It is woken if it rests, and asks the driver for the free
// memory on each round.
void let_keeper_run();
// Waits until the keeper has stopped changing the pool, and returns the bytes mapped.
size_t settled_pool();

// Runs on a thread of its own, with the caller's context current.
std::future<void> on_thread(std::function<void()> work);
bool is_done(const std::future<void>& work, std::chrono::seconds patience = {});

// Runs in a forked child, and returns its exit status, or -1 if it crashed or hung.
int in_forked_child(const std::function<int()>& work);

// Output and errors of a program that must end with status 0.
std::string output_of(const std::vector<std::string>& command, const Settings& settings = {});
std::vector<std::string> lines_of(const std::string& text);

// Another process on the same cards. programs/puppet.cpp lists the commands.
class Puppet : public ChildProcess {
 public:
  using Numbers = std::vector<uint64_t>;

  explicit Puppet(const Settings& settings = {});
  // Started by a launcher, to which the puppet's path is the last argument.
  Puppet(std::vector<std::string> launcher, const Settings& settings);

  // The command must succeed. Returns the first number of the reply, if it has one.
  uint64_t run(const std::string& command, const Numbers& arguments = {});
  CUresult attempt(const std::string& command, const Numbers& arguments = {});
  // The two halves of attempt.
  void begin(const std::string& command, const Numbers& arguments = {});
  CUresult finish();

  [[nodiscard]] const Numbers& reply() const { return reply_; }
  // Returns once the process has stopped.
  void stop();

 private:
  Numbers reply_;
};

}  // namespace hbmshim::test
