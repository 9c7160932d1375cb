#include "shim/runtime/keeper.h"

#include <exception>

#include "shim/base/background.h"
#include "shim/base/log.h"
#include "shim/driver/process_watch.h"
#include "shim/runtime/runtime.h"

namespace hbmshim::runtime {
namespace {

using namespace std::chrono_literals;

// A process without the shim cannot ask for memory. It shows up when it starts to make its context, and can
// allocate about 100 ms later; noticing it and giving back must fit in between.
constexpr auto kRoundInterval = 10ms;
// Between two batches, long enough for a waiting allocation to get the mapping mutex.
constexpr auto kBatchInterval = 100us;

class Keeper {
 public:
  Keeper(Runtime& runtime, Device& device)
      : runtime_(runtime), device_(device), pool_(*device.pool()), sizer_(device.budget()) {}

  void run() {
    while (true) {
      bool mapping = false;
      try {
        const DriverPass pass;
        if (!pass) return;
        mapping = round();
      } catch (const std::exception& error) {
        log::debug("device %d: the keeper skips a round: %s", device_.ordinal(), error.what());
      }
      sleep_for(mapping ? Clock::duration(kBatchInterval) : kRoundInterval);
    }
  }

 private:
  // Returns whether there may be more to map.
  bool round() {
    sharing::Neighbours& neighbours = device_.neighbours();
    const bool has_context = !runtime_.contexts().on(device_).empty();
    neighbours.set_member(has_context);
    if (!has_context) return false;

    const auto requests = neighbours.open_requests();
    device_.reap();
    pool::Observation seen{.alone = is_alone(), .asked = !requests.empty()};
    bool mapped = false;
    const bool has_looked = device_.in_any_context([&] {
      mapped = pool_.resize([&](const pool::Standing& standing) {
        seen.time = Clock::now();
        seen.peak_busy = pool_.take_peak_busy();
        seen.managed = runtime_.managed().bytes();
        return sizer_.decide(standing, seen);
      });
    });
    // A faulted context cannot tell how much is free, but its idle chunks can still go.
    if (seen.asked && (!has_looked || seen.time == Clock::time_point()))
      pool_.give_back(pool::Pool::kEverything);

    if (seen.asked && device_.waiting_blocks(pool::Pool::kEverything) == 0 && pool_.usage().idle == 0) {
      for (const auto ticket : requests) neighbours.answer(ticket);
    }
    return mapped;
  }

  bool is_alone() {
    if (!device_.budget().only_while_alone) return false;  // it makes no difference
    if (!alone_.has_value()) watch_ = driver::ProcessWatch::open(device_.uuid());
    const bool alone = watch_ && watch_->is_alone() && !device_.neighbours().has_other_members();
    if (alone_.value_or(true) != alone) {
      log::info("device %d: the pool %s", device_.ordinal(),
                alone ? "is mapped ahead again, as the card is no longer shared"
                : watch_
                    ? "grows on demand while another process may be on the card"
                    : "grows on demand, since without NVML another process on the card would go unnoticed");
    }
    alone_ = alone;
    return alone;
  }

  Runtime& runtime_;
  Device& device_;
  pool::Pool& pool_;
  pool::Sizer sizer_;
  std::optional<driver::ProcessWatch> watch_;
  std::optional<bool> alone_;
};

}  // namespace

void start_keeper(Runtime& runtime, Device& device) {
  if (start_background_thread("hbmshim-keeper", [&runtime, &device] { Keeper(runtime, device).run(); }))
    return;
  device.neighbours().set_member(false);  // nobody would answer
  if (!process_is_exiting())
    log::warn("device %d: cannot start a thread, so the pool only grows", device.ordinal());
}

}  // namespace hbmshim::runtime
