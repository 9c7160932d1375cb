#include "tests/sim/dispatch.h"

#include <pthread.h>

#include <atomic>
#include <cstdlib>
#include <thread>

#include "tests/sim/api.h"
#include "tests/sim/driver.h"

namespace cudasim {
namespace {

// One word holds the phase and the number of calls in flight, so that the exit handler sees exactly the calls
// that got in before it.
constexpr unsigned kInitialised = 1U << 31;
constexpr unsigned kExited = 1U << 30;
constexpr unsigned kForked = 1U << 29;
constexpr unsigned kCalls = kForked - 1;
std::atomic<unsigned> gate{0};

CUresult admit() {
  unsigned seen = gate;
  do {
    if ((seen & kForked) != 0 || (seen & kInitialised) == 0) return CUDA_ERROR_NOT_INITIALIZED;
    if ((seen & kExited) != 0) return CUDA_ERROR_DEINITIALIZED;
  } while (!gate.compare_exchange_weak(seen, seen + 1));
  return CUDA_SUCCESS;
}

void shut_down() {
  const unsigned seen = gate.fetch_or(kExited);
  if ((seen & kForked) != 0 || (seen & kCalls) == 0) return;
  if (!settings().exit_waits) die("the process exits", "a call is still in flight on another thread");
  while ((gate & kCalls) != 0) std::this_thread::yield();
}

CUresult run(void (*body)(void*), void* closure) {
  try {
    body(closure);
    return CUDA_SUCCESS;
  } catch (const Refusal& refusal) {
    return refusal.result;
  }
}

CUresult run_gated(const EntryPoint& entry, void (*body)(void*), void* closure) {
  if (const CUresult injected = apply_controls(entry.name)) return injected;
  if (entry.since > driver_version()) return CUDA_ERROR_NOT_SUPPORTED;
  const std::lock_guard lock(driver().mutex);
  this_thread().per_thread_stream = entry.per_thread_stream;
  return run(body, closure);
}

}  // namespace

bool forked() { return (gate & kForked) != 0; }

CUresult dispatch(const EntryPoint& entry, void (*body)(void*), void* closure) noexcept {
  if (!entry.gated) {
    // In a forked child, a thread that no longer exists may hold the controls' lock.
    const CUresult injected = forked() ? CUDA_SUCCESS : apply_controls(entry.name);
    return injected != CUDA_SUCCESS ? injected : run(body, closure);
  }
  if (const CUresult refused = admit()) return refused;
  const CUresult result = run_gated(entry, body, closure);
  --gate;
  return result;
}

void api::init(unsigned flags) {
  require(!forked(), CUDA_ERROR_NOT_INITIALIZED);
  require((gate & kExited) == 0, CUDA_ERROR_DEINITIALIZED);
  require(flags == 0);
  const std::lock_guard lock(driver().mutex);
  if ((gate & kInitialised) != 0) return;
  const std::vector<int> cards = visible_cards();
  require(!cards.empty(), CUDA_ERROR_NO_DEVICE);
  join_cards();
  auto& devices = driver().devices;
  for (const int card : cards)
    devices.push_back(std::make_unique<Device>(static_cast<CUdevice>(devices.size()), card));
  pthread_atfork(nullptr, nullptr, [] { gate |= kForked; });
  std::atexit(shut_down);
  gate |= kInitialised;
}

void api::driver_get_version(int* version) { required(version) = driver_version(); }

}  // namespace cudasim
