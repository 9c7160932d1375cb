#include "shim/runtime/keeper.h"

#include <algorithm>
#include <exception>
#include <map>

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
constexpr unsigned kRoundsBetweenLooks = 10;
// Between two batches, long enough for a waiting allocation to get the mapping mutex.
constexpr auto kBatchInterval = 100us;

// Below the size of any context, and well above the 8 to 16 MiB that NVML charges to nobody. It must be seen
// on several rounds, as the program's own allocations can come and go between two readings.
constexpr std::uint64_t kUnexplainedAllowance = 128 * kMiB;
constexpr int kUnexplainedRounds = 3;
// The driver takes pages for managed memory 64 at a time, and keeps the rest, also after a free. With this
// the allowance is still half of a context on a data-centre card.
constexpr std::uint64_t kManagedBatch = 128 * kMiB;

// Those who may ask for idle memory, the processes on the card or in the group, and what they ask now.
struct Requesters {
  sharing::Neighbours* neighbours;
  std::vector<sharing::Neighbours::Ticket> requests;
};

class Keeper {
 public:
  Keeper(Runtime& runtime, Device& device) : runtime_(runtime), device_(device), meter_(device.meter()) {}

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
    const bool has_context = !runtime_.contexts().on(device_).empty();
    pool::Pool* pool = device_.pool();
    std::vector<Requesters> circles;
    if (pool != nullptr) circles.push_back(listen(device_.neighbours(), has_context));
    if (meter_ != nullptr) circles.push_back(listen(meter_->group, has_context));
    const bool asked = std::any_of(circles.begin(), circles.end(),
                                   [](const Requesters& circle) { return !circle.requests.empty(); });

    device_.reap();
    if (meter_ != nullptr) device_.in_any_context([&] { keep_books(asked); });
    const std::uint64_t peak_busy = pool != nullptr ? pool->take_peak_busy() : 0;
    const bool mapped = pool != nullptr && has_context && resize(*pool, peak_busy, asked);
    device_.publish_figures(peak_busy);

    answer(circles, pool);
    return mapped;
  }

  // A request has had all that it can get once the blocks that were freed before it have come out of
  // quarantine, and nothing is idle.
  void answer(const std::vector<Requesters>& circles, const pool::Pool* pool) {
    const auto known = std::exchange(first_seen_, {});
    for (const Requesters& circle : circles) {
      for (const auto ticket : circle.requests) {
        const auto seen = known.contains(ticket) ? known.at(ticket) : DeferredFrees::now();
        first_seen_[ticket] = seen;
        if (device_.waiting_blocks(seen) == 0 && (pool == nullptr || pool->usage().idle == 0))
          circle.neighbours->answer(ticket);
      }
    }
  }

  static Requesters listen(sharing::Neighbours& neighbours, bool has_context) {
    neighbours.set_member(has_context);
    return {&neighbours,
            has_context ? neighbours.open_requests() : std::vector<sharing::Neighbours::Ticket>()};
  }

  void keep_books(bool asked) {
    const quota::Allowance allowance = meter_->account.allowance();
    if (asked || allowance.overdraft > 0) meter_->elastic.trim();
    if (runtime_.settings().spill > 0 && runtime_.recorder() == nullptr)
      device_.set_roomy(allowance.limit == ledger::kNoLimit && obtainable_bytes() > device_.card_bytes() / 3);
    // Asking NVML holds up the program's own calls a little, which only a limit is worth.
    if (!asked && allowance.limit == ledger::kNoLimit && ++rounds_ % kRoundsBetweenLooks != 0) return;
    meter_->refresh();
    if (meter_->gauge.is_estimated()) meter_->gauge.survey();
  }

  std::uint64_t obtainable_bytes() const {
    std::size_t free = 0;
    std::size_t total = 0;
    driver::cuMemGetInfo_v2(&free, &total);
    return free + (device_.pool() != nullptr ? device_.pool()->usage().idle : 0);
  }

  bool resize(pool::Pool& pool, std::uint64_t peak_busy, bool asked) {
    if (!sizer_) {
      sizer_.emplace(device_.budget());
      if (device_.budget().only_while_alone) watch_ = driver::ProcessWatch::open(device_.uuid());
    }
    bool decided = false;
    bool mapped = false;
    device_.in_any_context([&] {
      const bool alone = is_alone();
      mapped = pool.resize([&](const pool::MemorySnapshot& standing) {
        decided = true;
        return sizer_->decide(standing, {Clock::now(), peak_busy, runtime_.managed().bytes(), alone, asked});
      });
    });
    // A faulted context cannot tell how much is free, but its idle chunks can still go.
    if (asked && !decided) pool.give_back(pool::Pool::kEverything);
    return mapped;
  }

  bool is_alone() {
    if (!device_.budget().only_while_alone) return false;  // it makes no difference
    // A limit is the job's share of the card, whoever else is on it. Only its own members compete for that.
    const auto allowance = device_.allowance();
    if (allowance.limit != ledger::kNoLimit) return allowance.others == 0;

    // Read on both sides, as a look waits for a free that is under way.
    const std::uint64_t managed = managed_footprint();
    const auto sighting = watch_ ? watch_->look() : driver::ProcessWatch::Sighting{};
    const bool unexplained =
        sighting.unexplained_bytes > std::max(managed, managed_footprint()) + kUnexplainedAllowance;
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

  // The most that this process's managed memory can take of the card. NVML charges that to nobody.
  std::uint64_t managed_footprint() const {
    return runtime_.managed().ever_had_any() ? runtime_.managed().bytes() + kManagedBatch : 0;
  }

  Runtime& runtime_;
  Device& device_;
  DeviceQuota* meter_;
  std::optional<pool::Sizer> sizer_;
  std::optional<driver::ProcessWatch> watch_;

  std::map<sharing::Neighbours::Ticket, DeferredFrees::Moment> first_seen_;
  unsigned rounds_ = 0;
  bool was_alone_ = true;
  int unexplained_rounds_ = 0;
};

}  // namespace

bool start_keeper(Runtime& runtime, Device& device) {
  if (start_background_thread("hbmshim-keeper", [&runtime, &device] { Keeper(runtime, device).run(); }))
    return true;
  if (!process_is_exiting())
    log::warn("device %d: cannot start a thread, so the pool only grows", device.ordinal());
  return false;
}

}  // namespace hbmshim::runtime
