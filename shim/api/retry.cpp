#include "shim/api/retry.h"

#include <algorithm>

#include "shim/runtime/membership.h"

namespace hbmshim::api {
namespace {

using namespace std::chrono_literals;

constexpr auto kNeighbourTimeout = 2s;  // a stopped neighbour never answers
constexpr auto kNeighbourPoll = 5ms;
constexpr auto kShortestGpuPoll = 20us;
constexpr auto kLongestGpuPoll = 1000us;

// Spilling is slow, but the GPU may be waiting for this very thread.
constexpr auto kGpuTimeoutBeforeSpill = 200ms;

constexpr auto kWaitPoll = 20ms;

std::uint64_t capacity_of(const Device& device) {
  return std::min(device.card_bytes(), device.allowance().limit);
}

// Each step returns true once the attempt has stopped failing for lack of memory.
class Search {
 public:
  Search(Device& device, const Need& need, DriverCall attempt)
      : device_(device), bytes_(need.bytes), spillable_(need.spillable), attempt_(attempt) {}

  CUresult run() {
    if (saturating_sub(bytes_, spillable_) > capacity_of(device_)) return result_;
    const auto start = runtime::DeferredFrees::now();
    const std::size_t waiting = device_.waiting_blocks(start);
    device_.reap();
    if (device_.meter() != nullptr) device_.meter()->refresh();  // no refusal on stale books
    if (!use_own_memory() && !trim_reserves() && !ask_neighbours()) wait_for_gpu(start, waiting);
    return result_;
  }

 private:
  bool try_again() {
    quota::last_refusal() = {};
    result_ = attempt_();
    return result_ != CUDA_ERROR_OUT_OF_MEMORY;
  }

  bool use_own_memory() {
    pool::Pool* pool = device_.pool();
    if (pool == nullptr) return try_again();
    if (bytes_ > 0 && try_again()) return true;  // the pool may serve it as it is
    if (!giving_back_can_help(*pool)) return false;
    pool->hold_off();
    for (std::uint64_t step = pool::Sizer::kFirstStep;; step *= 2) {
      // Also tried when nothing was left to give: another thread may have given it since the last attempt.
      const bool last = pool->give_back(step) < step || step > device_.card_bytes();
      if (try_again()) return true;
      if (last) return false;
    }
  }

  // Frameworks probe with requests that cannot fit. Those should not cost them the pool.
  bool giving_back_can_help(pool::Pool& pool) {
    bool can_help = true;
    if (bytes_ == 0) return can_help;
    device_.in_any_context([&] {
      pool.resize([&](const pool::MemorySnapshot& standing) {
        // Not just what is free: the driver can also evict managed pages, and empty its own reserves.
        const std::uint64_t unmapped =
            saturating_sub(device_.card_bytes(),
                           standing.mapped + runtime::OverheadProbe::context_estimate(device_.ordinal()));
        can_help =
            bytes_ <= standing.idle + std::min(std::max(unmapped, standing.free), standing.allowance.room);
        return pool::Resize{};
      });
    });
    return can_help;
  }

  // The driver does this by itself when the card is full, but it does not know of the limit.
  bool trim_reserves() {
    if (device_.meter() == nullptr || !device_.meter()->elastic.trim()) return false;
    device_.meter()->refresh();
    return use_own_memory();
  }

  // Only the group can help against its limit, and only then is it known whether the card is short as well.
  bool ask_neighbours() {
    const auto limit_refused = [] { return quota::last_refusal().account != nullptr; };
    if (limit_refused() && device_.meter() != nullptr && ask(device_.meter()->group)) return true;
    return !limit_refused() && ask(device_.neighbours());
  }

  bool ask(const sharing::Neighbours& neighbours) {
    const sharing::Neighbours::Request request(neighbours);
    if (request.is_answered()) return false;
    for (const auto deadline = Clock::now() + kNeighbourTimeout;
         !request.is_answered() && Clock::now() < deadline;) {
      sleep_for(kNeighbourPoll);
      if (try_again()) return true;
    }
    return use_own_memory();
  }

  // Polls, so that it stops at the first block that is enough: a later one may wait for a kernel that spins.
  void wait_for_gpu(runtime::DeferredFrees::Moment start, std::size_t waiting) {
    const auto deadline = spillable_ > 0 ? Clock::now() + kGpuTimeoutBeforeSpill : Clock::time_point::max();
    for (auto pause = kShortestGpuPoll; waiting > 0 && Clock::now() < deadline;
         pause = std::min(2 * pause, kLongestGpuPoll)) {
      device_.reap();
      const std::size_t before = std::exchange(waiting, device_.waiting_blocks(start));
      if (waiting < before && use_own_memory()) return;
      if (waiting >= before) sleep_for(pause);
    }
  }

  Device& device_;
  std::uint64_t bytes_;
  std::uint64_t spillable_;
  DriverCall attempt_;
  CUresult result_ = CUDA_ERROR_OUT_OF_MEMORY;
};

CUresult search(Runtime& runtime, const Need& need, DriverCall attempt) {
  if (need.device != nullptr) return Search(*need.device, need, attempt).run();

  Device* likeliest = runtime.current_device();
  CUresult result = likeliest != nullptr ? Search(*likeliest, need, attempt).run() : CUDA_ERROR_OUT_OF_MEMORY;
  for (Device& device : runtime.devices()) {
    if (result != CUDA_ERROR_OUT_OF_MEMORY) break;
    if (&device != likeliest && device.pool() != nullptr) result = Search(device, need, attempt).run();
  }
  return result;
}

void note_refusal(Runtime& runtime, const quota::Refusal& refusal, std::uint64_t bytes) {
  for (Device& device : runtime.devices()) {
    if (refusal.account == nullptr || device.account() != refusal.account) continue;
    device.publish_figures(0);
    if (refusal.account->count_refusal() > 1) continue;
    runtime::explain_refusal(runtime.ledger(), device, bytes > 0 ? bytes : refusal.bytes,
                             refusal.account->allowance().limit);
  }
}

}  // namespace

CUresult retry_with_room(Runtime& runtime, const Need& need, DriverCall attempt, DriverCall last_resort) {
  const auto deadline = Clock::now() + runtime.settings().wait;
  CUresult result = search(runtime, need, attempt);
  const auto may_come = [&] {
    const quota::Refusal& refusal = quota::last_refusal();
    if (refusal.account != nullptr) return refusal.bytes <= refusal.account->allowance().limit;
    return need.device == nullptr || need.bytes <= need.device->card_bytes();
  };
  while (result == CUDA_ERROR_OUT_OF_MEMORY && Clock::now() < deadline && may_come()) {
    sleep_for(std::min<Clock::duration>(kWaitPoll, deadline - Clock::now()));
    result = search(runtime, need, attempt);
  }
  if (result == CUDA_ERROR_OUT_OF_MEMORY) result = last_resort();
  // Now the GPU's pace is all that is left to wait for.
  if (need.spillable > 0 && need.device != nullptr) {
    const auto start = runtime::DeferredFrees::now();
    while (result == CUDA_ERROR_OUT_OF_MEMORY && need.device->waiting_blocks(start) > 0) {
      result = search(runtime, need, attempt);
      if (result == CUDA_ERROR_OUT_OF_MEMORY) result = last_resort();
    }
  }
  quota::Refusal refusal = std::exchange(quota::last_refusal(), {});
  if (result != CUDA_ERROR_OUT_OF_MEMORY) return result;
  // The books refuse an absurd size also where there is no limit.
  if (refusal.account != nullptr && refusal.account->allowance().limit == ledger::kNoLimit) refusal = {};
  note_refusal(runtime, refusal, need.bytes);
  limit_refused_last() = refusal.account != nullptr;
  return result;
}

bool& limit_refused_last() {
  static constinit thread_local bool refused = false;
  return refused;
}

void make_room_first(Runtime& runtime) {
  if (Device* device = runtime.current_device()) give_back_surplus(runtime, *device);
}

void give_back_surplus(Runtime& runtime, Device& device) {
  pool::Pool* pool = device.pool();
  if (pool == nullptr || pool->usage().idle == 0) return;
  device.in_any_context([&] {
    pool->resize([&](const pool::MemorySnapshot& standing) {
      return pool::Resize{.give_back = device.budget().surplus(standing, runtime.managed().bytes())};
    });
  });
}

}  // namespace hbmshim::api
