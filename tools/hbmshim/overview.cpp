#include "tools/hbmshim/overview.h"

#include <algorithm>
#include <ctime>
#include <map>

#include "shim/base/processes.h"
#include "shim/base/units.h"
#include "shim/config/accounts.h"
#include "shim/config/printable.h"
#include "shim/driver/process_watch.h"

namespace hbmshim::command {
namespace {

constexpr std::size_t kLongestCommand = 232;  // as in a ledger

CardProcess describe(std::int64_t pid) { return {pid, user_of(pid), command_of(pid, kLongestCommand)}; }

CardOverview read_card(const driver::ProcessWatch& watch) {
  const driver::CardIdentity identity = driver::identify(watch.card());
  CardOverview card{identity.uuid, identity.index >= 0 ? std::optional(identity.index) : std::nullopt,
                    watch.total_bytes().value_or(0), watch.used_bytes()};
  for (const auto& list : {watch.compute_processes(), watch.mps_clients(), watch.graphics_processes()}) {
    for (const driver::ProcessWatch::Process& listed : list) {
      if (std::ranges::count(card.processes, listed.pid, &CardProcess::pid) > 0) continue;
      card.processes.push_back(describe(listed.pid));
      card.processes.back().held = listed.bytes;
    }
  }
  return card;
}

// A seat's pids are its owner's word, so it is left out if /proc has another user's process under them.
void add_seat(const meeting::Seat& seat, CardOverview& card) {
  const auto listed = std::ranges::find_if(card.processes, [&](const CardProcess& process) {
    // In a container NVML's pids may be the host's, and what /proc says of them then means nothing.
    const bool is_disproved = process.user.value_or(seat.user) != seat.user && sees_all_processes();
    return !process.seat && process.pid == seat.nvml_pid() && !is_disproved;
  });
  CardProcess process = seat.pid_is_visible ? describe(seat.record.pid) : CardProcess{seat.record.pid};
  if (process.user.value_or(seat.user) != seat.user) return;
  if (listed != card.processes.end()) {
    process.held = listed->held;
    if (!seat.pid_is_visible) process = *listed;
    card.processes.erase(listed);
  }
  process.user = seat.user;
  process.seat = seat;
  card.processes.push_back(std::move(process));
}

}  // namespace

std::uint64_t CardProcess::waits_for() const {
  const std::uint64_t for_swap = swap().want.bytes > 1 ? swap().want.bytes : 0;  // 1 stands for unknown
  return seat && seat->record.waiting_calls > 0 ? std::max(seat->record.waits_for, for_swap) : for_swap;
}

std::uint64_t CardProcess::waiting_seconds() const {
  if (seat && seat->record.waiting_calls > 0)
    return saturating_sub(time(nullptr), seat->record.waiting_since);
  return is_waiting()
             ? std::max<std::int64_t>((Clock::now() - swap().want.since) / std::chrono::seconds(1), 0)
             : 0;
}

std::string_view CardProcess::state() const {
  const meeting::Residence residence = swap().tenure.residence;
  if (is_waiting()) return "waiting";
  if (residence == meeting::Residence::kOnCard) return "running";
  return residence == meeting::Residence::kSwapped ? "swapped" : "suspended";
}

std::uint64_t CardProcess::unmovable() const {
  const meeting::Holding holding = swap().holding;
  return std::max(holding.pinned,
                  saturating_sub(held.value_or(0), holding.movable + (seat ? seat->record.unused.idle : 0)));
}

std::vector<CardOverview> read_cards(const std::string& runtime_dir) {
  std::vector<CardOverview> cards;
  std::ranges::transform(driver::ProcessWatch::open_all(), std::back_inserter(cards), read_card);
  for (const meeting::Seat& seat : meeting::read_all_seats(meeting_place(runtime_dir))) {
    auto card = std::ranges::find(cards, seat.uuid, &CardOverview::uuid);
    if (card == cards.end()) {
      const auto instance = driver::ProcessWatch::open(seat.uuid);  // of MIG
      card = cards.insert(card,
                          instance ? read_card(*instance) : CardOverview{.capacity = seat.record.card_bytes});
      card->uuid = seat.uuid;
    }
    add_seat(seat, *card);
  }
  for (CardOverview& card : cards) {
    std::ranges::sort(card.processes, [](const CardProcess& one, const CardProcess& other) {
      return std::pair(other.held, one.pid) < std::pair(one.held, other.pid);
    });
  }
  return cards;
}

const std::string& shown_user(uid_t user) {
  static std::map<uid_t, std::string> names;
  const auto [name, is_new] = names.try_emplace(user);
  if (is_new) name->second = config::printable(config::user_name(user));
  return name->second;
}

}  // namespace hbmshim::command
