// Threads that sleep between their jobs. Thread i keeps to core i.
#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "peers/device.h"
#include "support/timing.h"

namespace peers {

class Crew {
 public:
  using Job = std::function<void(std::size_t index)>;

  Crew(std::size_t size, const support::Cores& cores) : wake_(size), due_(size) {
    for (std::size_t index = 0; index < size; ++index) {
      threads_.emplace_back([this, index, cores] {
        cores.pin_to(index);
        enter_primary_context();
        serve(index);
      });
    }
  }
  Crew(const Crew&) = delete;
  Crew& operator=(const Crew&) = delete;
  ~Crew() {
    const std::lock_guard lock(mutex_);
    dismissed_ = true;
    for (std::condition_variable& wake : wake_) wake.notify_one();
  }

  // Returns once the first `count` threads have done the job.
  void run(std::size_t count, Job job) {
    std::unique_lock lock(mutex_);
    job_ = std::move(job);
    working_ = count;
    for (std::size_t index = 0; index < count; ++index) {
      due_[index] = true;
      wake_[index].notify_one();
    }
    finished_.wait(lock, [&] { return working_ == 0; });
  }

 private:
  void serve(std::size_t index) {
    std::unique_lock lock(mutex_);
    while (true) {
      wake_[index].wait(lock, [&] { return due_[index] || dismissed_; });
      if (dismissed_) return;
      due_[index] = false;
      lock.unlock();
      job_(index);
      lock.lock();
      if (--working_ == 0) finished_.notify_one();
    }
  }

  std::mutex mutex_;  // guards all below, but `job_` may be called without it while `working_` is above 0
  std::vector<std::condition_variable> wake_;
  std::condition_variable finished_;
  std::vector<bool> due_;
  Job job_;
  std::size_t working_ = 0;
  bool dismissed_ = false;
  std::vector<std::jthread> threads_;  // last, so that they are joined before the rest goes
};

}  // namespace peers
