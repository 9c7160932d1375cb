// Lets Ctrl-C end a wait, without a signal handler of ours.
#pragma once

#include <csignal>
#include <initializer_list>

#include "shim/base/poll.h"

namespace hbmshim {

// While it lives, the signals are held back on this thread. One that has come is raised again at the end, so
// the program's handler still runs. Other signals are handled as always, and do not end a sleep.
class Interrupt {
 public:
  explicit Interrupt(std::initializer_list<int> signals = {SIGINT});
  Interrupt(const Interrupt&) = delete;
  Interrupt& operator=(const Interrupt&) = delete;
  ~Interrupt();

  // Whether Ctrl-C ends a sleep on this thread, or the whole process.
  bool is_possible() const { return is_possible_; }
  // False if one of the signals has ended it.
  bool sleep(Clock::duration duration);

 private:
  sigset_t held_back_{};
  bool is_possible_ = false;
  int come_ = 0;
};

}  // namespace hbmshim
