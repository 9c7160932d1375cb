// The whole screen of the terminal on standard output, and its keys.
#pragma once

#include <termios.h>

#include <chrono>
#include <csignal>
#include <optional>
#include <string>
#include <vector>

#include "shim/base/descriptor.h"

namespace hbmshim::command {

// Puts the terminal back as it was when destroyed, and while the process is suspended.
class Terminal {
 public:
  enum class Event { kRedraw, kUp, kDown, kQuit };
  struct Size {
    std::size_t rows;
    std::size_t columns;
  };

  static bool is_available();
  static Size size();
  // Cuts off what does not fit.
  static void draw(const std::vector<std::string>& lines);

  Terminal();
  Terminal(const Terminal&) = delete;
  Terminal& operator=(const Terminal&) = delete;
  ~Terminal();

  // kRedraw if the time is up.
  Event wait(std::chrono::milliseconds timeout);

 private:
  void enter();
  void leave();
  Event take_signal();

  sigset_t earlier_mask_{};
  Descriptor signals_;
  std::optional<termios> earlier_mode_;  // nothing if standard input is no terminal
};

}  // namespace hbmshim::command
