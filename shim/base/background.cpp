#include "shim/base/background.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <system_error>
#include <thread>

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

Turnstile<1>::Pass enter_driver() { return Turnstile<1>::Pass(before_exit); }

bool process_is_exiting() { return before_exit.is_closed(); }

}  // namespace hbmshim
