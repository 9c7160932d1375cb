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
// allocate about 130 ms later; noticing it and giving back must fit in between.
constexpr auto kRoundInterval = 10ms;
// Between two batches, long enough for a waiting allocation to get the mapping mutex.
constexpr auto kBatchInterval = 100us;

// Below the size of any context, and well above the 8 to 16 MiB that NVML charges to nobody. It must be seen
// on several rounds, as the program's own allocations can come and go between two readings.
constexpr std::uint64_t kUnexplainedAllowance = 128 * kMiB;
constexpr int kUnexplainedRounds = 3;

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

    if (device_.budget().only_while_alone && !std::exchange(has_tried_nvml_, true)) {
      watch_ = driver::ProcessWatch::open(device_.uuid());
    }
    const auto requests = neighbours.open_requests();
    const bool asked = !requests.empty();
    device_.reap();

    bool decided = false;
    bool mapped = false;
    device_.in_any_context([&] {
      const bool alone = is_alone();
      mapped = pool_.resize([&](const pool::Standing& standing) {
        decided = true;
        return sizer_.decide(
            standing, {Clock::now(), pool_.take_peak_busy(), runtime_.managed().bytes(), alone, asked});
      });
    });
    if (!asked) return mapped;

    // A faulted context cannot tell how much is free, but its idle chunks can still go.
    if (!decided) pool_.give_back(pool::Pool::kEverything);
    if (device_.waiting_blocks(pool::Pool::kEverything) == 0 && pool_.usage().idle == 0) {
      for (const auto ticket : requests) neighbours.answer(ticket);
    }
    return false;
  }

  bool is_alone() {
    if (!device_.budget().only_while_alone) return false;  // it makes no difference
    const auto sighting = watch_ ? watch_->look() : driver::ProcessWatch::Sighting{};
    const bool unexplained = sighting.unexplained_bytes > runtime_.managed().bytes() + kUnexplainedAllowance;
    unexplained_rounds_ = unexplained ? std::min(unexplained_rounds_ + 1, kUnexplainedRounds) : 0;
    const bool alone = sighting.listed_alone && unexplained_rounds_ < kUnexplainedRounds &&
                       !device_.neighbours().has_other_members();
    if (std::exchange(was_alone_, alone) != alone) {
      log::info("device %d: the pool %s", device_.ordinal(),
                alone ? "is mapped ahead again, as the card is no longer shared"
                : watch_
                    ? "grows on demand while another process is on the card"
                    : "grows on demand, since without NVML another process on the card would go unnoticed");
    }
    return alone;
  }

  Runtime& runtime_;
  Device& device_;
  pool::Pool& pool_;
  pool::Sizer sizer_;
  std::optional<driver::ProcessWatch> watch_;
  bool has_tried_nvml_ = false;
  bool was_alone_ = true;
  int unexplained_rounds_ = 0;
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
