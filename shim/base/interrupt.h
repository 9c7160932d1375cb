// Lets Ctrl-C end a wait, without a signal handler of ours.
#pragma once

#include <csignal>

#include "shim/base/poll.h"

namespace hbmshim {

// While it lives, SIGINT is held back on this thread. It is raised again at the end, so the program's handler
// still runs. Other signals are handled as always, and do not end a sleep.
class Interrupt {
 public:
  Interrupt();
  Interrupt(const Interrupt&) = delete;
  Interrupt& operator=(const Interrupt&) = delete;
  ~Interrupt();

  // Whether Ctrl-C ends a sleep on this thread, or the whole process.
  bool is_possible() const { return is_possible_; }
  // False if SIGINT has ended it.
  bool sleep(Clock::duration duration);

 private:
  sigset_t held_back_{};
  bool is_possible_ = false;
  bool has_come_ = false;
};

}  // namespace hbmshim
