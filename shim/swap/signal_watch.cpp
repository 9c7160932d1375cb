#include "shim/swap/signal_watch.h"

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>

namespace hbmshim::swap {
namespace {

using Handler = void (*)(int, siginfo_t*, void*);

struct Watched {
  int signal;
  std::atomic<Handler> with_details = nullptr;  // the program's, if it has SA_SIGINFO
  std::atomic<void (*)(int)> plain = nullptr;
  struct sigaction programs {};
  bool is_watched = false;
  // The program has set another while ours was in place, and may call ours from it. Ours must not call that.
  bool is_left_alone = false;
};

constinit std::array<Watched, 2> watched = {{{SIGTERM}, {SIGINT}}};
constinit std::atomic<void (*)(int)> signal_listener = nullptr;

void relay(int signal, siginfo_t* details, void* context) {
  const int error = errno;
  signal_listener.load()(signal);
  errno = error;
  const Watched& one = watched[signal == SIGTERM ? 0 : 1];
  if (const Handler handler = one.with_details; handler != nullptr) return handler(signal, details, context);
  one.plain.load()(signal);
}

// Returns whether `expected` was in place. If not, what was there is put back.
bool exchange_action(int signal, const struct sigaction& wanted, Handler expected) {
  struct sigaction found {};
  if (sigaction(signal, nullptr, &found) != 0 || found.sa_sigaction != expected) return false;
  sigaction(signal, &wanted, &found);
  if (found.sa_sigaction != expected) sigaction(signal, &found, nullptr);
  return found.sa_sigaction == expected;
}

}  // namespace

void watch_signals(void (*listener)(int signal)) {
  signal_listener = listener;
  for (Watched& one : watched) {
    struct sigaction& action = one.programs;
    if (one.is_watched || one.is_left_alone || sigaction(one.signal, nullptr, &action) != 0 ||
        action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN || action.sa_sigaction == relay)
      continue;
    one.plain = action.sa_handler;
    one.with_details = (action.sa_flags & SA_SIGINFO) != 0 ? action.sa_sigaction : nullptr;
    struct sigaction ours = action;
    ours.sa_sigaction = relay;
    ours.sa_flags |= SA_SIGINFO;
    one.is_watched = exchange_action(one.signal, ours, action.sa_sigaction);
  }
}

void stop_watching_signals() {
  for (Watched& one : watched) {
    if (one.is_watched && !exchange_action(one.signal, one.programs, relay)) one.is_left_alone = true;
    one.is_watched = false;
  }
}

}  // namespace hbmshim::swap
