#include "shim/memory/keeper.h"

#include <algorithm>
#include <exception>
#include <map>

#include "shim/base/background.h"
#include "shim/base/log.h"
#include "shim/base/timeouts.h"
#include "shim/driver/clean_up.h"
#include "shim/memory/lookout.h"
#include "shim/memory/overflow.h"
#include "shim/work/unseen_work.h"

namespace hbmshim::memory {
namespace {

using namespace std::chrono_literals;
using meeting::Offer;
using sharing::Company;

// Between two batches, long enough for a waiting allocation to get the mapping mutex.
constexpr auto kBatchInterval = 100us;

// For a neighbour, who does not say how much it lacks.
constexpr std::uint64_t kFirstSplit = 32 * kMiB;

// Programs open their network cards early, and looking costs more in a process that has grown large.
constexpr Clock::duration kFirstLook = 100ms;
constexpr Clock::duration kRarestLook = 10s;

class Keeper {
 public:
  Keeper(DeviceMemory& device, const work::Contexts& contexts, const AddressMap& addresses)
      : device_(device),
        quota_(device.quota()),
        presence_(device.presence()),
        neighbours_(presence_.neighbours()),
        contexts_(contexts),
        addresses_(addresses) {}

  void run() {
    presence_.keeper_started();
    const bool has_lookout = start_lookout(presence_, [this] { return has_news(); });
    while (true) {
      pause_ = has_lookout ? timeouts::kKeeperAtRest : timeouts::kKeeperWithPlans;
      try {
        const auto pass = enter_driver();
        if (!pass) return;
        if (!has_lookout) neighbours_.keep_seat();
        if (const Turnstile<1>::Pass at_home(device_.shared().keepers); at_home) {
          round();
        } else {
          round_while_away();
        }
        if (!has_lookout && neighbours_.is_addressed()) device_.shared().on_addressed();
      } catch (const std::exception& error) {
        log::debug("device %d: the keeper skips a round: %s", device_.ordinal(), error.what());
        come_back_in(timeouts::kKeeperRound);
      }
      come_back_in(std::max(Clock::now() - last_activity_, timeouts::kKeeperRound));
      presence_.sleep(pause_);
    }
  }

 private:
  void come_back_in(Clock::duration pause) { pause_ = std::min(pause_, pause); }

  void round() {
    watch_for_gpu_calls();
    const Presence::Activity activity = presence_.arm();
    const bool has_context = !contexts_.on(device_.ordinal()).empty();
    pool::Pool* pool = device_.pool();
    // Requests that another user's lock hides may be there all the same.
    const meeting::Roster::List requests = requests_for(Offer::kIdleChunks);
    const bool asked = !requests.ids.empty() || requests.is_jammed;

    if (activity.memory || activity.gpu) last_activity_ = Clock::now();
    const bool is_idle =
        Clock::now() - last_activity_ > timeouts::kLookout && driver::Gate::bypass() == nullptr;

    if (!work::check_loaded_libraries()) come_back_in(timeouts::kKeeperRound);
    driver::retry_clean_ups();
    look_after_streams(asked);
    device_.reap();
    limit_ = quota_.limit();
    if (quota_.has_group()) contexts_.in_any(device_.ordinal(), [&] { quota_.keep_up(asked, is_idle); });
    const std::uint64_t peak_busy = pool != nullptr ? pool->take_peak_busy() : 0;
    free_at_rest_ = kNotWatched;
    if (has_context) {
      look_for_company(pool);
      // Before the pool maps the new room ahead.
      if (overflow_.balance()) come_back_in(timeouts::kBetweenPauses);
      if (pool != nullptr) resize(*pool, peak_busy, asked);
    }
    if (pool != nullptr) look_after_holes(*pool, has_context);
    device_.publish_figures(peak_busy);
    answer(requests.ids, pool);
    presence_.settle(activity, has_context);
    if (has_context && minds_free_memory(pool)) free_at_rest_ = free_memory();

    const bool has_work = driver::has_retries() || device_.waiting(work::DeferredFrees::now()) > 0;
    if (has_work || !requests.ids.empty()) last_activity_ = Clock::now();
  }

  // It makes no call that the Gate would hold. The process has no idle chunks, and cannot split any.
  void round_while_away() {
    const Presence::Activity activity = presence_.arm();
    limit_ = quota_.limit();
    free_at_rest_ = kNotWatched;
    if (!driver::Gate::is_away()) return come_back_in(timeouts::kKeeperRound);
    driver::retry_clean_ups();
    if (activity.memory && device_.pool() != nullptr) device_.pool()->give_back_unless_busy();
    for (const Offer offer : {Offer::kIdleChunks, Offer::kHoles}) neighbours_.offer(offer, false);
    device_.publish_figures(0);
    presence_.publish();
  }

  // What a stream-ordered pool has reserved stays its own, as with the driver, until somebody is short.
  void look_after_streams(bool asked) {
    streams::StreamMemory& streams = device_.streams();
    if (!streams.is_in_use()) return;
    for (streams::MemPool& mem_pool : streams.mem_pools().all()) mem_pool.review_crowding();
    if (asked || quota_.allowance().overdraft > 0) return streams.give_up_reserves();
    streams.recall_surplus(streams::StreamMemory::Which::kResting);
  }

  // On the lookout's thread.
  bool has_news() const {
    neighbours_.keep_seat();
    if (neighbours_.is_addressed()) device_.shared().on_addressed();
    const std::uint64_t free = free_at_rest_;
    return quota_.limit() != limit_ || neighbours_.may_be_asked() || driver::has_retries() ||
           (neighbours_.offers_any() && quota_.allowance().overdraft > 0) ||
           (free != kNotWatched && free != free_memory());
  }

  // Whether a change in the card's free memory may need a round, although this process does nothing.
  bool minds_free_memory(const pool::Pool* pool) const {
    if (quota_.is_estimated() || (quota_.has_group() && driver::Gate::bypass() != nullptr)) return true;
    return device_.host().held() > 0 || (pool != nullptr && pool->usage().idle > 0);
  }

  std::uint64_t free_memory() const {
    std::size_t free = kNotWatched;
    std::size_t total = 0;
    contexts_.in_any(device_.ordinal(), [&] { driver::cuMemGetInfo_v2(&free, &total); });
    return free;
  }

  meeting::Roster::List requests_for(Offer offer) {
    meeting::Roster::List requests = neighbours_.open_requests(offer);
    return neighbours_.offers_any() ? requests : meeting::Roster::List();
  }

  // NVML's lists are dear on a crowded card. Without anything to give back or to map, the pid is all that is
  // needed.
  void look_for_company(const pool::Pool* pool) {
    const sharing::CompanyWatch& watch = *presence_.company();
    const bool makes_way = pool != nullptr && device_.budget().makes_way;
    const bool matters =
        makes_way && (pool->usage().idle > 0 || Clock::now() - last_activity_ < pool::Sizer::kSettling);
    if (!matters && watch.has_looked()) return;
    company_ = presence_.look_for_company();
    const bool alone = company_ == Company::kNone;
    if (makes_way && device_.budget().target > 0 && std::exchange(was_alone_, alone) != alone) {
      log::info("device %d: the pool %s", device_.ordinal(),
                alone ? "keeps idle memory again, as the card is no longer shared"
                : watch.has_nvml()
                    ? "grows on demand while another process may be on the card"
                    : "grows on demand, since without NVML another process on the card would go unnoticed");
    }
  }

  void resize(pool::Pool& pool, std::uint64_t peak_busy, bool asked) {
    const pool::Budget& budget = device_.budget();
    if (!sizer_) sizer_.emplace(budget);
    std::optional<pool::Resize> change;
    contexts_.in_any(device_.ordinal(), [&] {
      const bool mapped = pool.resize([&](const pool::MemorySnapshot& now) {
        return *(change = sizer_->decide(
                     now, {Clock::now(), peak_busy, addresses_.managed_bytes(), company_ == Company::kNone,
                           company_ == Company::kStrangers, asked, device_.serves_only_small_blocks()}));
      });
      if (mapped) come_back_in(kBatchInterval);
    });
    // A faulted context cannot tell how much is free, but its idle chunks can still go.
    if (asked && !change) pool.give_back(pool::Pool::kEverything);
    if (change && change->has_plans) come_back_in(timeouts::kKeeperWithPlans);

    // Nothing tells of a stranger's coming. The time that it leaves is shared with giving back.
    if (const std::uint64_t idle = pool.usage().idle; budget.makes_way && idle > budget.slack) {
      const double part =
          std::min(2.0 * static_cast<double>(idle) / static_cast<double>(device_.card().bytes), 1.0);
      come_back_in(timeouts::kSlowestWatch - std::chrono::duration_cast<Clock::duration>(
                                                 part * (timeouts::kSlowestWatch - timeouts::kKeeperRound)));
    }
  }

  void look_after_holes(pool::Pool& pool, bool has_context) {
    if (pool.sweep_pieces()) come_back_in(kBatchInterval);
    const heap::Usage usage = pool.usage();
    Mover& mover = device_.mover();
    if (Clock::now() >= next_look_ &&
        std::exchange(allocations_at_look_, usage.allocations) != usage.allocations) {
      mover.look_for_unseen_work();
      look_interval_ = std::min(2 * look_interval_, kRarestLook);
      next_look_ = Clock::now() + look_interval_;
    }

    const std::vector<meeting::Id> requests = requests_for(Offer::kHoles).ids;
    if (!requests.empty()) last_activity_ = Clock::now();
    if (!has_context ||
        (mover.is_resting() && mover.rests_until() <= Clock::now() + timeouts::kRestWithoutObstacle))
      return;

    const std::uint64_t overdraft = usage.holes > 0 ? quota_.allowance().overdraft : 0;
    const std::uint64_t wanted =
        std::max(requests.empty() ? 0 : kFirstSplit, std::min(overdraft, Mover::kLargestStep));
    if (wanted == 0) return;
    const Mover::Yield yield = mover.take_back_holes(pool, wanted, Urgency::kWanted);
    if (yield.freed >= wanted) return;
    mover.explain(pool, yield);
    for (const meeting::Id request : requests) neighbours_.answer(Offer::kHoles, request);
  }

  // A request has had all that it can get once the blocks that were freed before it have been
  // released, and nothing is idle.
  void answer(const std::vector<meeting::Id>& requests, const pool::Pool* pool) {
    const auto known = std::exchange(first_seen_, {});
    for (const meeting::Id request : requests) {
      const auto seen = known.contains(request) ? known.at(request) : work::DeferredFrees::now();
      first_seen_[request] = seen;
      if (device_.waiting(seen) == 0 && (pool == nullptr || pool->usage().idle == 0))
        neighbours_.answer(Offer::kIdleChunks, request);
    }
  }

  static constexpr std::uint64_t kNotWatched = ~std::uint64_t{0};

  DeviceMemory& device_;
  quota::DeviceQuota& quota_;
  Presence& presence_;
  meeting::Neighbours& neighbours_;
  const work::Contexts& contexts_;
  const AddressMap& addresses_;
  std::optional<pool::Sizer> sizer_;
  Overflow overflow_{device_};

  Clock::duration pause_{};  // before the next round
  Clock::time_point last_activity_ = Clock::now();
  // As of the last round, for the lookout.
  std::atomic<std::uint64_t> limit_ = ledger::kNoLimit;
  std::atomic<std::uint64_t> free_at_rest_ = kNotWatched;

  std::map<meeting::Id, work::Moment> first_seen_;

  Clock::duration look_interval_ = kFirstLook;
  Clock::time_point next_look_ = Clock::now() + kFirstLook;
  std::uint64_t allocations_at_look_ = 0;

  Company company_ = Company::kNeighbours;
  bool was_alone_ = true;
};

}  // namespace

bool start_keeper(DeviceMemory& device, const work::Contexts& contexts, const AddressMap& addresses) {
  // Never destroyed, as the lookout may outlast its thread.
  if (start_background_thread("hbmshim-keeper", [&] { (new Keeper(device, contexts, addresses))->run(); }))
    return true;
  if (!process_is_exiting())
    log::warn("device %d: cannot start a thread, so the pool only grows", device.ordinal());
  return false;
}

}  // namespace hbmshim::memory
