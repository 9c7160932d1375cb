#include "shim/api/nvml_view.h"

#include <algorithm>

#include "shim/api/call.h"
#include "shim/base/processes.h"
#include "shim/config/visible_devices.h"
#include "shim/driver/process_watch.h"
#include "shim/quota/membership.h"

namespace hbmshim::api {
namespace {

// One call of the program's, and what the pools on its card held unused at that moment.
class Reading {
 public:
  Reading(nvmlDevice_t card, FunctionRef<nvmlReturn_t()> read)
      // Before cuInit the settings are read afresh, as a program may still change them.
      : settings_(runtime_ != nullptr ? runtime_->settings() : config::load().settings) {
    if (!settings_.disable) card_ = driver::identify(card);
    if (card_.uuid.empty()) {
      result_ = read();
      return;
    }
    find_device();
    const std::vector<meeting::Seat> before = read_seats();
    {
      pool::Pool* pool = device_ != nullptr ? device_->pool() : nullptr;
      const auto paused = pool != nullptr ? pool->pause_mapping() : pool::Pool::MappingLock();
      result_ = read();
      const auto own = pool::MemorySnapshot::of(usage_of(pool), 0, {});
      own_unused_ = own.idle + own.holes;
      own_held_ = own.mapped;
      if (device_ != nullptr) device_->publish_figures(0);
      if (!settings_.group.empty()) group_ = read_group();
    }
    // A neighbour may have been mapping or giving back, so only what it had on both sides counts.
    for (meeting::Seat& seat : before.empty() ? std::vector<meeting::Seat>() : read_seats()) {
      const auto earlier = std::ranges::find(before, seat.id, &meeting::Seat::id);
      if (earlier == before.end()) continue;
      seats_.push_back(unused_of(*earlier) < unused_of(seat) ? *earlier : seat);
    }
  }

  nvmlReturn_t result() const { return result_; }

  // Of the card's `used` bytes. What a process that does not answer holds is of no use to anybody, and no
  // seat can speak for this process's memory.
  std::uint64_t obtainable(std::uint64_t used) const {
    std::uint64_t others = 0;
    for (const meeting::Seat& seat : seats_)
      others += seat.is_silent ? 0 : seat.record.unused.idle + seat.record.unused.movable_holes;
    return std::min(own_unused_, used) + std::min(others, saturating_sub(used, own_held_));
  }

  UnusedByPid unused_by_pid() const {
    UnusedByPid unused;
    for (const meeting::Seat& seat : seats_) {
      // Nobody can speak for the process of another user.
      const bool is_checkable =
          sees_all_processes() || (seat.pid_is_visible && seat.nvml_pid() == seat.record.pid);
      const std::optional<uid_t> user = is_checkable ? user_of(seat.nvml_pid()) : std::nullopt;
      if (user.value_or(seat.user) == seat.user) unused[seat.nvml_pid()] = unused_of(seat);
    }
    if (const sharing::CompanyWatch* company = device_ != nullptr ? device_->presence().company() : nullptr) {
      if (!company->has_looked() && own_unused_ > 0) device_->presence().look_for_company();
      if (const auto pid = company->nvml_pid()) unused[*pid] = own_unused_;
    }
    return unused;
  }

  // Nothing if the card has no limit below its size.
  std::optional<CardMemory> under_limit(std::uint64_t card_bytes) const {
    if (settings_.group.empty() || card_.uuid.empty()) return std::nullopt;
    const int ordinal = config::visible_ordinal(card_.index, card_.uuid, card_.card_count);
    const auto [own, ceiling] =
        quota::configured_limit(settings_, ordinal, card_.index, card_.uuid, card_bytes);
    CardMemory view{.total = std::min(own, ceiling)};
    for (const ledger::CardReport& card : group_.cards) {
      if (card.uuid != card_.uuid) continue;
      view.total = settings_.ceiling.empty() ? card.limit : std::min(card.limit, view.total);
      for (const ledger::MemberReport& member : card.members) {
        // The charge is current, and the figures may be a keeper's round old.
        const ledger::Figures& figures = member.figures;
        view.used += std::max(saturating_sub(member.charge, figures.idle + figures.holes),
                              std::min(member.charge, figures.live + figures.overhead));
      }
    }
    if (device_ != nullptr && device_->quota().has_group()) view.total = device_->quota().limit();
    view.free = saturating_sub(view.total, view.used);
    return view.total < card_bytes ? std::optional(view) : std::nullopt;
  }

 private:
  static std::uint64_t unused_of(const meeting::Seat& seat) {
    return seat.record.unused.idle + seat.record.unused.holes;
  }

  void find_device() {
    if (runtime_ == nullptr) return;
    for (const auto& device : runtime_->devices()) {
      if (driver::uuid_text(device->card().uuid) == card_.uuid) device_ = device.get();
    }
    if (device_ == nullptr) return;
    device_->reap();
    // A launch may have loaded code since the keeper's last round.
    if (device_->quota().has_group())
      runtime_->contexts().in_any(device_->ordinal(), [&] { device_->quota().refresh(); });
  }

  // Without this process's own.
  std::vector<meeting::Seat> read_seats() const {
    const meeting::Neighbours* neighbours =
        device_ != nullptr ? device_->presence().known_neighbours() : nullptr;
    if (neighbours != nullptr) return neighbours->seats();
    meeting::Roster roster(meeting_place(settings_.runtime_dir));
    roster.attach();
    return meeting::read_seats(roster, meeting::Mark::kPresent, card_.uuid);
  }

  ledger::GroupReport read_group() const {
    if (runtime_ != nullptr && runtime_->has_group()) return runtime_->group_report();
    std::string why_not;
    return ledger::read_group(ledger::home_of(settings_), settings_.group, why_not)
        .value_or(ledger::GroupReport{});
  }

  Runtime* const runtime_ = Runtime::active();
  const config::Settings settings_;
  driver::CardIdentity card_;
  DeviceMemory* device_ = nullptr;
  nvmlReturn_t result_ = NVML_SUCCESS;
  std::uint64_t own_unused_ = 0;
  std::uint64_t own_held_ = 0;
  std::vector<meeting::Seat> seats_;
  ledger::GroupReport group_;
};

}  // namespace

nvmlReturn_t view_card(nvmlDevice_t card, CardMemory& memory, FunctionRef<nvmlReturn_t()> read) {
  const Reading reading(card, read);
  if (reading.result() != NVML_SUCCESS) return reading.result();
  if (const std::optional<CardMemory> limited = reading.under_limit(memory.total)) {
    memory = *limited;
  } else {
    const std::uint64_t unused = reading.obtainable(memory.used);
    memory.used -= unused;
    memory.free += unused;
  }
  return NVML_SUCCESS;
}

nvmlReturn_t view_processes(nvmlDevice_t card, UnusedByPid& unused, FunctionRef<nvmlReturn_t()> read) {
  const Reading reading(card, read);
  if (reading.result() == NVML_SUCCESS) unused = reading.unused_by_pid();
  return reading.result();
}

}  // namespace hbmshim::api
