#include "shim/quota/overhead_probe.h"

#include <algorithm>

#include "shim/base/log.h"
#include "shim/base/timeouts.h"
#include "shim/driver/api.h"
#include "shim/driver/stacks.h"
#include "shim/heap/geometry.h"
#include "shim/quota/own_entry.h"

namespace hbmshim::quota {
namespace {

// While somebody outside the group is allocating, a change may as well be theirs. Charging it in full could
// starve a job for good, so only this much is believed.
constexpr std::uint64_t kBelievedInNoise = 32 * kMiB;
constexpr auto kNoiseLasts = std::chrono::milliseconds(200);
// A survey stands in for a reading that open charges prevent, for this long.
constexpr auto kReadingLasts = std::chrono::seconds(1);

}  // namespace

std::uint64_t OverheadProbe::context_estimate(CUdevice device) {
  return std::max(driver::resident_threads(device) * 1024 * 19 / 10, 32 * kMiB);
}

void OverheadProbe::open() {
  // No thread waits for another here, as that one may be waiting for the loader's lock.
  if (opening_.exchange(true)) return;
  if (const auto watch = driver::ProcessWatch::open(driver::uuid_text(uuid_)))
    watch_ = new driver::ProcessWatch(*watch);
}

void OverheadProbe::calibrate() {
  open();
  if (watch_ == nullptr || calibrated_.exchange(true)) return;
  pid_ = find_own_pid(*watch_, device_, &account_).value_or(kUnknown);
  if (is_estimated())
    log::info("device %d: NVML has no figure for this process; going by changes in free memory", device_);
}

// The driver changes its pools without any Charge, so the account's figure for them is not trusted here.
std::optional<Account::StableReading> OverheadProbe::stable_reading() const {
  auto still = account_.stable_reading();
  const auto reserved = still ? driver_pools_.reserved() : std::nullopt;
  if (!reserved) return std::nullopt;
  still->explained += *reserved;
  return still;
}

bool OverheadProbe::measure() {
  const auto still = is_estimated() ? std::nullopt : stable_reading();
  const auto bytes = still ? bytes_of(watch_.load()->processes(), pid_) : std::nullopt;
  if (!bytes || *bytes < still->explained || stable_reading() != still) return false;
  account_.set_overhead(*still, *bytes - still->explained);
  return true;
}

void OverheadProbe::measure_patiently() {
  poll_until(timeouts::kOpenCharges, [&] { return is_estimated() || measure(); });
}

std::optional<std::uint64_t> OverheadProbe::unexplained() {
  const auto still = stable_reading();
  const std::uint64_t others = account_.allowance().others;
  const auto used = card_used();
  if (!still || still->is_freeing || !used || stable_reading() != still) return std::nullopt;
  return saturating_sub(*used, still->explained + others);
}

// Another thread may be charging something, the keeper most of all.
std::optional<std::uint64_t> OverheadProbe::patiently_unexplained() {
  std::optional<std::uint64_t> reading;
  poll_until(timeouts::kOpenCharges, [&] { return (reading = unexplained()).has_value(); });
  return reading;
}

Status OverheadProbe::around(FunctionRef<Status()> call) {
  // What a neighbour did at some time while the keeper rested says nothing of what it is doing now.
  if (Clock::now() - surveyed_at_.load() > kNoiseLasts) {
    survey();
    sleep_for(timeouts::kKeeperRound);
  }
  survey();
  std::unique_lock lock(mutex_);
  const bool is_first = ++measuring_calls_ == 1;  // else the outer measurement includes this one
  lock.unlock();
  const auto before = is_first ? patiently_unexplained() : std::nullopt;
  lock.lock();
  if (const auto reading = before ? before : expected_reading(); reading && !baseline_)
    baseline_ = {*reading, account_.held(Category::kOverhead)};
  lock.unlock();

  const Status result = call();

  lock.lock();
  const bool reads = baseline_ && (is_first || measuring_calls_ == 1);
  lock.unlock();
  const auto after = reads ? patiently_unexplained() : std::nullopt;
  lock.lock();
  --measuring_calls_;
  if (after && baseline_) charge_change(*baseline_, *after);
  return result;
}

std::optional<std::uint64_t> OverheadProbe::expected_reading() const {
  if (!last_foreign_ || Clock::now() - surveyed_at_.load() > kReadingLasts) return std::nullopt;
  return *last_foreign_ + account_.held(Category::kOverhead);
}

void OverheadProbe::charge_change(Baseline since, std::uint64_t reading) {
  // A context that was made or has ended meanwhile is in the account already.
  const std::uint64_t before =
      saturating_sub(since.reading + account_.held(Category::kOverhead), since.overhead);
  const std::uint64_t believed = Clock::now() < noisy_until_ ? kBelievedInNoise : ledger::kNoLimit;
  const std::uint64_t growth = std::min(saturating_sub(reading, before), believed);
  if (growth > kBelievedInNoise) last_growth_ = growth;
  const std::uint64_t grown = account_.held(Category::kOverhead) + growth;
  const std::uint64_t overhead =
      std::max(std::min(grown, context_estimate(device_)),
               saturating_sub(grown, std::min(saturating_sub(before, reading), believed)));
  account_.set(Category::kOverhead, overhead);
  baseline_ = measuring_calls_ > 0 ? std::optional(Baseline{reading, overhead}) : std::nullopt;
  last_reading_ = reading;
  last_foreign_ = saturating_sub(reading, overhead);
}

void OverheadProbe::survey() {
  const auto still = account_.stable_reading();
  const auto reading = unexplained();
  const std::lock_guard lock(mutex_);
  // A reading from before another thread's measurement would take back what that has charged.
  if (!reading || measuring_calls_ > 0 || account_.stable_reading() != still) return;
  if (baseline_) charge_change(*baseline_, *reading);
  const std::uint64_t overhead = account_.held(Category::kOverhead);
  // Other members' claims are in the ledger before they are on the card, so a low reading proves nothing
  // then.
  if (*reading < overhead && account_.allowance().others == 0)
    account_.set(Category::kOverhead, std::max(*reading, context_estimate(device_)));
  const std::uint64_t foreign = saturating_sub(*reading, overhead);
  const std::uint64_t last = std::exchange(last_foreign_, foreign).value_or(foreign);
  // Our overhead does not shrink by itself. If just what we last took for ours goes away, it was a
  // neighbour's.
  const std::uint64_t fall = saturating_sub(std::exchange(last_reading_, *reading), *reading);
  if (last_growth_ > 0 &&
      saturating_sub(fall, last_growth_) + saturating_sub(last_growth_, fall) <= heap::kPage) {
    account_.set(Category::kOverhead, std::min(account_.held(Category::kOverhead),
                                               saturating_sub(overhead, std::exchange(last_growth_, 0))));
  }
  const bool last_is_recent = Clock::now() - surveyed_at_.exchange(Clock::now()) <= kNoiseLasts;
  if (last_is_recent && saturating_sub(foreign, last) + saturating_sub(last, foreign) > kBelievedInNoise)
    noisy_until_ = Clock::now() + kNoiseLasts;
}

std::optional<std::uint64_t> OverheadProbe::card_used() const {
  if (const driver::ProcessWatch* watch = watch_) {
    if (const auto used = watch->used_bytes()) return used;
  }
  CUdevice current = 0;
  std::size_t free = 0;
  std::size_t total = 0;
  if (driver::cuCtxGetDevice(&current) != CUDA_SUCCESS || current != device_) return std::nullopt;
  return driver::cuMemGetInfo_v2(&free, &total) == CUDA_SUCCESS ? std::optional(total - free) : std::nullopt;
}

}  // namespace hbmshim::quota
