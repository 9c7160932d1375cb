#include "shim/base/background.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <memory>

#include "shim/base/scope_exit.h"
#include "shim/base/timeouts.h"

namespace hbmshim {
namespace {

constinit Turnstile<1> before_exit;
constinit std::atomic<pid_t> threads_owner = 0;

void park_for_exit() {
  if (threads_owner != getpid()) return;  // a forked child inherits the handler, but not the threads
  before_exit.close();
  before_exit.drain(timeouts::kPassAtExit);
  before_exit.drain(timeouts::kSwapAtExit, PassKind::kWaitsForGpu);
}

struct Task {
  const char* name;
  std::function<void()> body;
};

void* run_task(void* argument) {
  const std::unique_ptr<Task> task(static_cast<Task*>(argument));
  pthread_setname_np(pthread_self(), task->name);
  task->body();
  return nullptr;
}

}  // namespace

bool start_background_thread(const char* name, std::function<void()> body) {
  // Exit handlers run last in, first out, so ours runs before those that the driver has registered by now. It
  // is registered only once, so that the threads still serve the program's later ones.
  static const bool kParks = (threads_owner = getpid(), std::atexit(park_for_exit) == 0);
  if (process_is_exiting() || !kParks) return false;

  sigset_t all;
  sigset_t previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  const ScopeExit restore([&] { pthread_sigmask(SIG_SETMASK, &previous, nullptr); });

  // Detached from the start, or ThreadSanitizer calls one that ends during exit a leak.
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  const ScopeExit destroy([&] { pthread_attr_destroy(&attributes); });
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  auto* task = new Task{name, std::move(body)};
  pthread_t thread{};
  if (pthread_create(&thread, &attributes, run_task, task) == 0) return true;
  delete task;
  return false;
}

Turnstile<1>::Pass enter_driver(PassKind kind) { return Turnstile<1>::Pass(before_exit, kind); }

bool process_is_exiting() { return before_exit.is_closed(); }

}  // namespace hbmshim
