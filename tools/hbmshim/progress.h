// Shows on standard error how much of a task is done, if it is large enough to take a while.
#pragma once

#include <unistd.h>

#include <cstdint>
#include <cstdio>

#include "shim/base/units.h"
#include "text/size.h"

namespace hbmshim::command {

// A terminal gets one line that is rewritten and then erased. A log gets a line for each quarter.
class Progress {
 public:
  // "reading", "of traces"
  Progress(const char* verb, const char* object) : verb_(verb), object_(object) {}
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() {
    if (terminal_ && next_percent_ > 0) std::fputs("\r\x1b[K", stderr);
  }

  void show(std::uint64_t done, std::uint64_t total) {
    if (total < kLeastBytes) return;
    const auto percent = static_cast<unsigned>(static_cast<double>(done) * 100 / static_cast<double>(total));
    if (percent < next_percent_) return;
    const unsigned step = terminal_ ? 1 : 25;
    next_percent_ = percent / step * step + step;
    std::fprintf(stderr, "%shbmshim: %s %s %s: %u%%%s", terminal_ ? "\r" : "", verb_,
                 size_text(total).c_str(), object_, percent, terminal_ ? "" : "\n");
  }

 private:
  static constexpr std::uint64_t kLeastBytes = 8 * kMiB;

  const char* verb_;
  const char* object_;
  bool terminal_ = isatty(STDERR_FILENO) != 0;
  unsigned next_percent_ = 0;
};

}  // namespace hbmshim::command
