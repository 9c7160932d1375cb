// The threads that copy side by side.
#pragma once

#include <condition_variable>
#include <mutex>

#include "shim/base/function_ref.h"

namespace hbmshim::swap {

// Never destroyed. For one leader at a time, whose pass from enter_driver covers them all.
class Crew {
 public:
  // With the leader. More would not be quicker than the link.
  static constexpr int kLargest = 8;

  // Once. Returns how many there are. Starting a thread can take the loader's lock, so the Gate must be open.
  int start();
  // Calls `work` on each thread with a number of its own, 0 on this one, and waits for all. It must not
  // throw.
  void run(FunctionRef<void(int)> work);

 private:
  void serve(int number, unsigned seen);

  std::mutex mutex_;
  std::condition_variable changed_;
  int helpers_ = 0;
  int at_work_ = 0;
  unsigned round_ = 0;
  const FunctionRef<void(int)>* work_ = nullptr;
};

}  // namespace hbmshim::swap
