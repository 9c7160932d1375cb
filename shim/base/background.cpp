#include "shim/base/background.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <system_error>
#include <thread>

#include "shim/base/scope_exit.h"

namespace hbmshim {
namespace {

using namespace std::chrono_literals;

// Bounded, since exit may be called with a lock held (the loader's) that a pass holder is waiting for.
constexpr auto kExitTimeout = 2s;

constinit std::atomic<bool> exiting = false;
constinit std::atomic<int> passes = 0;
constinit std::atomic<pid_t> threads_owner = 0;

void park_for_exit() {
  if (threads_owner != getpid()) return;  // a forked child inherits the handler, but not the threads
  exiting = true;
  const auto deadline = Clock::now() + kExitTimeout;
  while (passes > 0 && Clock::now() < deadline) sleep_for(100us);
}

}  // namespace

bool start_background_thread(const char* name, std::function<void()> body) {
  // Exit handlers run last in, first out, so ours runs before those that the driver has registered by now. It
  // is registered only once, so that the threads still serve the program's later ones.
  static const bool kParks = (threads_owner = getpid(), std::atexit(park_for_exit) == 0);
  if (exiting || !kParks) return false;

  sigset_t all;
  sigset_t previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  const ScopeExit restore([&] { pthread_sigmask(SIG_SETMASK, &previous, nullptr); });
  try {
    std::thread([name, body = std::move(body)] {
      pthread_setname_np(pthread_self(), name);
      body();
    }).detach();
  } catch (const std::system_error&) {
    return false;
  }
  return true;
}

DriverPass::DriverPass() {
  ++passes;  // before the check: exit either sees this pass, or this pass sees the exit
  valid_ = !exiting;
}

DriverPass::~DriverPass() { --passes; }

bool process_is_exiting() { return exiting; }

void sleep_for(Clock::duration duration) { std::this_thread::sleep_for(duration); }

}  // namespace hbmshim
