#include "shim/memory/keeper.h"

#include <algorithm>
#include <exception>
#include <map>

#include "shim/base/background.h"
#include "shim/base/log.h"
#include "shim/base/timeouts.h"
#include "shim/driver/clean_up.h"
#include "shim/driver/process_watch.h"

namespace hbmshim::memory {
namespace {

using namespace std::chrono_literals;
using sharing::Offer;
using RequestIds = std::vector<sharing::Neighbours::RequestId>;

// Between two batches, long enough for a waiting allocation to get the mapping mutex.
constexpr auto kBatchInterval = 100us;

// Below the size of any context, and well above the 8 to 16 MiB that NVML charges to nobody. It must be seen
// on several rounds, as the program's own allocations can come and go between two readings.
constexpr std::uint64_t kUnexplainedAllowance = 128 * kMiB;
constexpr int kUnexplainedRounds = 3;
// The driver takes pages for managed memory 64 at a time, and keeps the rest, also after a free. With this
// the allowance is still half of a context on a data-centre card.
constexpr std::uint64_t kManagedBatch = 128 * kMiB;

// For a neighbour, who does not say how much it lacks.
constexpr std::uint64_t kFirstSplit = 32 * kMiB;

// Programs open their network cards early, and looking costs more in a process that has grown large.
constexpr Clock::duration kFirstLook = 100ms;
constexpr Clock::duration kRarestLook = 10s;

// Those who may ask for idle memory, the processes on the card or in the group, and what they ask now.
struct Requesters {
  sharing::Neighbours* neighbours;
  RequestIds requests;
};

class Keeper {
 public:
  Keeper(DeviceMemory& device, const work::Contexts& contexts, const AddressMap& addresses)
      : device_(device), quota_(device.quota()), contexts_(contexts), addresses_(addresses) {}

  void run() {
    while (true) {
      bool mapping = false;
      try {
        const auto pass = enter_driver();
        if (!pass) return;
        mapping = round();
      } catch (const std::exception& error) {
        log::debug("device %d: the keeper skips a round: %s", device_.ordinal(), error.what());
      }
      sleep_for(mapping ? Clock::duration(kBatchInterval) : timeouts::kKeeperRound);
    }
  }

 private:
  // Returns whether there may be more to map, or to give back.
  bool round() {
    const bool has_context = !contexts_.on(device_.ordinal()).empty();
    pool::Pool* pool = device_.pool();
    std::vector<Requesters> requesters;
    if (pool != nullptr) requesters.push_back(listen(device_.neighbours(), has_context));
    if (quota_.group() != nullptr) requesters.push_back(listen(*quota_.group(), has_context));
    const bool asked = std::any_of(requesters.begin(), requesters.end(),
                                   [](const Requesters& some) { return !some.requests.empty(); });

    driver::retry_clean_ups();
    device_.reap();
    if (quota_.group() != nullptr) contexts_.in_any(device_.ordinal(), [&] { quota_.keep_up(asked); });
    const std::uint64_t peak_busy = pool != nullptr ? pool->take_peak_busy() : 0;
    const bool mapped = pool != nullptr && has_context && resize(*pool, peak_busy, asked);
    const bool swept = pool != nullptr && look_after_holes(*pool, requesters, has_context);
    device_.publish_figures(peak_busy);

    answer(requesters, pool);
    return mapped || swept;
  }

  // Returns whether there may be more to do.
  bool look_after_holes(pool::Pool& pool, const std::vector<Requesters>& requesters, bool has_context) {
    const bool swept = pool.sweep_pieces();
    const heap::Usage usage = pool.usage();
    Mover& mover = device_.mover();
    if (Clock::now() >= next_look_ &&
        std::exchange(allocations_at_look_, usage.allocations) != usage.allocations) {
      mover.look_for_unseen_work();
      look_interval_ = std::min(2 * look_interval_, kRarestLook);
      next_look_ = Clock::now() + look_interval_;
    }

    std::vector<Requesters> asking;
    for (const Requesters& some : requesters) {
      some.neighbours->offer_holes(has_context && usage.holes > 0);
      auto requests = usage.holes > 0 ? some.neighbours->open_requests(Offer::kHoles) : RequestIds();
      if (!requests.empty()) asking.push_back({some.neighbours, std::move(requests)});
    }
    if (!has_context || mover.is_resting()) return swept;

    const std::uint64_t overdraft = usage.holes > 0 ? quota_.allowance().overdraft : 0;
    const std::uint64_t wanted =
        std::max(asking.empty() ? 0 : kFirstSplit, std::min(overdraft, Mover::kLargestStep));
    if (wanted == 0) {
      mover.bring_back(pool);
      return swept;
    }
    const Mover::Yield yield = mover.take_back_holes(pool, wanted, Urgency::kWanted);
    if (yield.freed >= wanted) return swept;
    mover.explain(pool, yield);
    for (const Requesters& some : asking) {
      for (const auto request : some.requests) some.neighbours->answer(Offer::kHoles, request);
    }
    return swept;
  }

  // A request has had all that it can get once the blocks that were freed before it have been
  // released, and nothing is idle.
  void answer(const std::vector<Requesters>& requesters, const pool::Pool* pool) {
    const auto known = std::exchange(first_seen_, {});
    for (const Requesters& some : requesters) {
      for (const auto request : some.requests) {
        const auto seen = known.contains(request) ? known.at(request) : work::DeferredFrees::now();
        first_seen_[request] = seen;
        if (contexts_.waiting_blocks(device_.ordinal(), seen) == 0 &&
            (pool == nullptr || pool->usage().idle == 0))
          some.neighbours->answer(Offer::kIdleChunks, request);
      }
    }
  }

  static Requesters listen(sharing::Neighbours& neighbours, bool has_context) {
    neighbours.set_member(has_context);
    return {&neighbours, has_context ? neighbours.open_requests(Offer::kIdleChunks) : RequestIds()};
  }

  bool resize(pool::Pool& pool, std::uint64_t peak_busy, bool asked) {
    if (!sizer_) {
      sizer_.emplace(device_.budget());
      if (device_.budget().only_while_alone) watch_ = driver::ProcessWatch::open(device_.card().uuid);
    }
    bool decided = false;
    bool mapped = false;
    contexts_.in_any(device_.ordinal(), [&] {
      const bool alone = is_alone();
      mapped = pool.resize([&](const pool::MemorySnapshot& now) {
        decided = true;
        return sizer_->decide(now, {Clock::now(), peak_busy, addresses_.managed_bytes(), alone, asked,
                                    device_.mover().is_unmovable()});
      });
    });
    // A faulted context cannot tell how much is free, but its idle chunks can still go.
    if (asked && !decided) pool.give_back(pool::Pool::kEverything);
    return mapped;
  }

  bool is_alone() {
    if (!device_.budget().only_while_alone) return false;  // it makes no difference
    // A limit is the job's share of the card, whoever else is on it. Only its own members compete for that.
    const auto allowance = quota_.allowance();
    if (allowance.limit != ledger::kNoLimit) return allowance.others == 0;

    // Read on both sides, as NVML's answer waits for a cuMemFree that is under way.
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
    return addresses_.ever_had_managed() ? addresses_.managed_bytes() + kManagedBatch : 0;
  }

  DeviceMemory& device_;
  quota::DeviceQuota& quota_;
  const work::Contexts& contexts_;
  const AddressMap& addresses_;
  std::optional<pool::Sizer> sizer_;
  std::optional<driver::ProcessWatch> watch_;

  std::map<sharing::Neighbours::RequestId, work::Moment> first_seen_;

  Clock::duration look_interval_ = kFirstLook;
  Clock::time_point next_look_ = Clock::now() + kFirstLook;
  std::uint64_t allocations_at_look_ = 0;

  bool was_alone_ = true;
  int unexplained_rounds_ = 0;
};

}  // namespace

bool start_keeper(DeviceMemory& device, const work::Contexts& contexts, const AddressMap& addresses) {
  if (start_background_thread("hbmshim-keeper", [&] { Keeper(device, contexts, addresses).run(); }))
    return true;
  if (!process_is_exiting())
    log::warn("device %d: cannot start a thread, so the pool only grows", device.ordinal());
  return false;
}

}  // namespace hbmshim::memory
