#include "shim/sharing/company.h"

#include <algorithm>

#include "shim/base/processes.h"
#include "shim/base/timeouts.h"
#include "shim/base/units.h"

namespace hbmshim::sharing {
namespace {

// Below the size of any context, and well above the 8 to 16 MiB that NVML charges to nobody. More is a
// display, or a process that a container hides from the list.
constexpr std::uint64_t kUnexplainedAllowance = 128 * kMiB;
// Allocations can come and go between two of NVML's answers.
constexpr int kReadings = 3;

// Nothing if a figure is missing, as under WSL2.
std::optional<std::uint64_t> sum_of(const std::vector<driver::ProcessWatch::Process>& processes) {
  std::uint64_t sum = 0;
  for (const auto& process : processes) {
    if (!process.bytes) return std::nullopt;
    sum += *process.bytes;
  }
  return sum;
}

}  // namespace

Company CompanyWatch::look(const Own& own, bool is_urgent) {
  // Threads may each open it. One that waited for another could be holding the loader's lock.
  const auto opened = has_looked_ ? std::nullopt : driver::ProcessWatch::open(uuid_);
  const std::lock_guard lock(mutex_);
  if (opened) watch_ = opened;
  has_nvml_ = watch_.has_value();
  const auto used = watch_ ? watch_->used_bytes() : std::nullopt;
  if (used) {
    const Clock::duration age = Clock::now() - listed_at_;
    const bool is_due = *used - own.mapped != used_elsewhere_ || age > timeouts::kLookout || is_behind_;
    is_behind_ = is_due && !is_urgent && company_ != Company::kNone && age < timeouts::kSlowestWatch;
    if (is_due && !is_behind_) {
      used_elsewhere_ = *used - own.mapped;
      company_ = read_lists(*watch_, own);
      listed_at_ = Clock::now();
    }
  }
  has_looked_ = true;
  return used ? company_ : Company::kStrangers;
}

Company CompanyWatch::read_lists(const driver::ProcessWatch& watch, const Own& own) {
  // Each question waits its turn behind a process that is making its context, so this one comes first.
  Processes listed = watch.compute_processes();
  if (const Processes clients = watch.mps_clients(); !clients.empty()) {
    find_own_pid(watch, clients, own);
    return Company::kStrangers;
  }
  find_own_pid(watch, listed, own);
  for (int reading = 0; reading < kReadings; ++reading) {
    const std::vector<meeting::Seat> seats =
        listed.size() > 1 ? neighbours_.seats() : std::vector<meeting::Seat>();
    const auto has_no_seat = [&](const auto& process) {
      return std::ranges::find(seats, process.pid, &meeting::Seat::nvml_pid) == seats.end();
    };
    const auto before = sum_of(listed);
    // This process is one of those, as it does not see its own seat.
    if (listed.empty() || !before || std::ranges::count_if(listed, has_no_seat) > 1) break;
    const std::size_t count = listed.size();

    // These are read on both sides of the card's figure, since other threads may be changing all of them.
    const std::uint64_t managed = own.managed();
    const std::uint64_t used = watch.used_bytes().value_or(0);
    listed = watch.compute_processes();
    const std::uint64_t explained =
        std::max(*before, sum_of(listed).value_or(0)) + std::max(managed, own.managed());
    if (listed.size() == count && used <= explained + kUnexplainedAllowance)
      return count == 1 ? Company::kNone : Company::kNeighbours;
  }
  return Company::kStrangers;
}

void CompanyWatch::find_own_pid(const driver::ProcessWatch& watch, const Processes& listed, const Own& own) {
  if (listed.size() == 1) {
    pid_ = listed.front().pid;
  } else if (pid_ == 0 && sees_all_processes() &&
             std::ranges::count(listed, getpid(), &Processes::value_type::pid) == 1) {
    pid_ = getpid();
  } else if (pid_ == 0 && !listed.empty() && ++searches_for_pid_ <= kReadings) {
    pid_ = own.find_pid(watch).value_or(0);
  }
  neighbours_.publish([&](meeting::SeatRecord& record) { record.nvml_pid = pid_; });
}

}  // namespace hbmshim::sharing
