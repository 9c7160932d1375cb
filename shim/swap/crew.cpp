#include "shim/swap/crew.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>

#include "shim/base/background.h"

namespace hbmshim::swap {

int Crew::start() {
  cpu_set_t cores;
  const int size =
      sched_getaffinity(0, sizeof cores, &cores) == 0 ? std::min(CPU_COUNT(&cores), kLargest) : kLargest;
  const std::lock_guard lock(mutex_);
  while (helpers_ + 1 < size &&
         start_background_thread("hbmshim-copy",
                                 [this, number = helpers_ + 1, seen = round_] { serve(number, seen); }))
    ++helpers_;
  return helpers_ + 1;
}

void Crew::serve(int number, unsigned seen) {
  for (std::unique_lock lock(mutex_);;) {
    changed_.wait(lock, [&] { return round_ != seen; });
    seen = round_;
    lock.unlock();
    (*work_)(number);
    lock.lock();
    if (--at_work_ == 0) changed_.notify_all();
  }
}

void Crew::run(FunctionRef<void(int)> work) {
  std::unique_lock lock(mutex_);
  work_ = &work;
  at_work_ = helpers_;
  ++round_;
  changed_.notify_all();
  lock.unlock();
  work(0);
  lock.lock();
  changed_.wait(lock, [&] { return at_work_ == 0; });
}

}  // namespace hbmshim::swap
