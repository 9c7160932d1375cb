// A kernel that spins until the host ends it. Should the host get stuck, the kernel gives up by itself.
#pragma once

#include <string>

#include "device_work.h"
#include "support/timing.h"

namespace support {

enum SpinState : int { kQueued, kSpinning, kEnded, kGaveUp };

struct SpinSignals {
  volatile int end;
  volatile int state;
};

static __global__ void spin(SpinSignals* signals, unsigned* block, unsigned give_up_seconds) {
  const unsigned long long give_up_at = device_nanoseconds() + give_up_seconds * 1'000'000'000ULL;
  signals->state = kSpinning;
  __threadfence_system();
  while (signals->end == 0 && device_nanoseconds() < give_up_at) __nanosleep(1000);
  *block = 0;
  signals->state = signals->end != 0 ? kEnded : kGaveUp;
}

class Spinner {
 public:
  explicit Spinner(unsigned give_up_seconds) : give_up_seconds_(give_up_seconds) {
    CHECK(cudaHostAlloc(&signals_, sizeof(SpinSignals), cudaHostAllocMapped));
  }

  // The kernel's last act is to write to the block.
  void start(void* block) {
    signals_->end = 0;
    signals_->state = kQueued;
    spin<<<1, 1, 0, stream_>>>(signals_, static_cast<unsigned*>(block), give_up_seconds_);
    CHECK(cudaGetLastError());
    for (const Stopwatch watch; signals_->state == kQueued;) CHECK(watch.seconds() < 5);
  }

  cudaStream_t stream() const { return stream_; }

  void require_spinning(const std::string& after) const {
    if (signals_->state != kSpinning) fail(after + " did not complete while the kernel spun");
  }

  void end() {
    signals_->end = 1;
    CHECK(cudaStreamSynchronize(stream_));
    CHECK(signals_->state == kEnded);
  }

 private:
  const unsigned give_up_seconds_;
  const cudaStream_t stream_ = make_stream(cudaStreamNonBlocking);
  SpinSignals* signals_ = nullptr;
};

}  // namespace support
