// A clock that only sleeping moves.
#pragma once

#include <stdexcept>
#include <vector>

#include "shim/base/poll.h"

namespace hbmshim {

class FakeTimer final : public Timer {
 public:
  Clock::time_point now() const override { return Clock::time_point(elapsed_); }
  void sleep(Clock::duration duration) const override {
    pauses_.push_back(duration);
    elapsed_ += duration;
    if (elapsed_ > std::chrono::hours(2)) throw std::runtime_error("the wait does not end");
  }

  Clock::duration elapsed() const { return elapsed_; }
  const std::vector<Clock::duration>& pauses() const { return pauses_; }

 private:
  mutable Clock::duration elapsed_{};
  mutable std::vector<Clock::duration> pauses_;
};

}  // namespace hbmshim
