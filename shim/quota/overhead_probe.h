// Measures what the driver takes unasked on one device: contexts, modules, kernel stacks, heaps.
#pragma once

#include <atomic>
#include <mutex>
#include <optional>

#include "shim/base/function_ref.h"
#include "shim/driver/process_watch.h"
#include "shim/driver/status.h"
#include "shim/quota/account.h"
#include "shim/quota/driver_pools.h"

namespace hbmshim::quota {

// The overhead is NVML's figure for this process, less the account's other categories. Where NVML has no such
// figure, it is estimated from the change in the card's used memory around the calls that add overhead.
class OverheadProbe {
 public:
  OverheadProbe(CUdevice device, const CUuuid& uuid, Account& account, const DriverPools& driver_pools)
      : device_(device), uuid_(uuid), account_(account), driver_pools_(driver_pools) {}

  // A little less than a context takes: 1.9 KiB for each thread that the card can hold.
  static std::uint64_t context_estimate(CUdevice device);

  // Loads NVML, so no lock may be held.
  void open();
  // The same. Also finds this process in NVML's list, for which it must have a context on the device.
  void calibrate();
  bool is_estimated() const { return pid_ == kUnknown; }
  std::optional<std::int64_t> pid() const {
    return is_estimated() ? std::nullopt : std::optional(pid_.load());
  }

  // Charges the overhead, unless it is estimated or a Charge is open. Returns whether it did.
  bool measure();
  // The same, but tries for a short while.
  void measure_patiently();

  // For the estimate. All of them need a current context of the device, or else NVML.
  std::optional<std::uint64_t> card_used() const;
  // The card's used memory that no member of the group has charged as anything but overhead.
  std::optional<std::uint64_t> unexplained();
  // Makes a call, and charges the change as overhead. If an open Charge prevents that, the next survey does.
  Status around(FunctionRef<Status()> call);
  // Notes what neighbours are doing, and takes back overhead that the card cannot be holding.
  void survey();

 private:
  static constexpr std::int64_t kUnknown = -1;

  struct Baseline {
    std::uint64_t reading;
    std::uint64_t overhead;  // as charged at that time
  };

  std::optional<Account::StableReading> stable_reading() const;
  std::optional<std::uint64_t> patiently_unexplained();
  // Both need mutex_.
  std::optional<std::uint64_t> expected_reading() const;
  void charge_change(Baseline since, std::uint64_t reading);

  const CUdevice device_;
  const CUuuid uuid_;
  Account& account_;
  const DriverPools& driver_pools_;

  std::atomic<bool> opening_ = false;
  std::atomic<const driver::ProcessWatch*> watch_ = nullptr;
  std::atomic<bool> calibrated_ = false;
  std::atomic<std::int64_t> pid_ = kUnknown;  // in NVML's namespace

  Ranked<Rank::kProbe> mutex_;  // for the rest
  int measuring_calls_ = 0;
  std::optional<Baseline> baseline_;  // from before the calls whose change has yet to be charged
  std::optional<std::uint64_t> last_foreign_;
  std::uint64_t last_reading_ = 0;
  std::uint64_t last_growth_ = 0;  // the last large one that around() charged
  Clock::time_point noisy_until_;
  std::atomic<Clock::time_point> surveyed_at_{};
};

}  // namespace hbmshim::quota
