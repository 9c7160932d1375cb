#include "tools/hbmshim/job.h"

#include <algorithm>

#include "shim/base/processes.h"
#include "shim/base/runtime_dir.h"
#include "shim/base/timeouts.h"
#include "shim/config/printable.h"
#include "shim/config/text.h"
#include "shim/config/values.h"
#include "shim/meeting/order.h"
#include "tools/hbmshim/failure.h"
#include "tools/hbmshim/groups.h"
#include "tools/hbmshim/overview.h"

namespace hbmshim::command {
namespace {

using meeting::Seat;

// A tracer, such as strace, py-spy or LeakSanitizer, stops a process for a moment.
constexpr Wait kForTracer{timeouts::kLookout, std::chrono::milliseconds(1)};

// A seat's pids are its owner's word, so /proc must agree on the user.
std::vector<Seat> seats_of_process(std::vector<Seat> seats, const std::string& text) {
  const std::optional<int> pid = config::parse_ordinal(config::unwrapped(text));
  if (!pid) throw Failure("--pid: cannot read " + config::in_quotes(text) + "; expected a process's number");
  const std::optional<uid_t> user = user_of(*pid);
  if (!user) throw Failure("there is no process " + std::to_string(*pid));
  std::erase_if(seats, [&](const Seat& seat) {
    const bool has_pid =
        seat.pid_is_visible ? seat.record.pid == *pid : sees_all_processes() && seat.record.nvml_pid == *pid;
    return !has_pid || seat.user != *user;
  });
  if (seats.empty()) {
    throw Failure("process " + std::to_string(*pid) +
                  " has no GPU memory under hbmshim, or has another runtime folder; hbmshim status lists "
                  "those that have");
  }
  return seats;
}

std::vector<Seat> seats_of_group(std::vector<Seat> seats, const ledger::GroupReport& group) {
  std::erase_if(seats, [&](const Seat& seat) {
    return seat.group() != group.name || (!group.home.is_shared && seat.user != group.home.user);
  });
  return seats;
}

}  // namespace

std::string Member::name() const {
  return "pid " + std::to_string(seat().pid_is_visible ? seat().record.pid : seat().nvml_pid());
}

Job::Job(const std::string& runtime_dir, const JobName& name) : roster_(meeting_place(runtime_dir)) {
  if (name.group.has_value() == name.pid.has_value())
    throw Failure("name either a GROUP or one process with --pid");
  roster_.attach();
  const std::vector<Seat> all = meeting::read_all_seats(place());
  for (const Seat& seat : name.pid ? seats_of_process(all, *name.pid)
                                   : seats_of_group(all, find_group(runtime_dir, name.group.value_or(""),
                                                                    read_user(name.user)))) {
    if (geteuid() != 0 && seat.user != geteuid())
      throw Failure(Member{{seat}}.name() + " can be suspended and resumed only by root and " +
                    shown_user(seat.user));
    if (seat.record.swap.holding.listens != 0) members_[seat.id].seats.push_back(seat);
  }
  if (members_.empty()) throw Failure("the job has no GPU memory that can move");
  if (members_.size() > meeting::kMostOrdered)
    throw Failure("the job has more than " + std::to_string(meeting::kMostOrdered) + " processes");
  look();
}

std::vector<meeting::Id> Job::ids() const {
  std::vector<meeting::Id> found;
  found.reserve(members_.size());
  for (const auto& [id, member] : members_) found.push_back(id);
  return found;
}

std::optional<uid_t> Job::user() const {
  const uid_t first = members_.begin()->second.seat().user;
  for (const auto& [id, member] : members_) {
    if (member.seat().user != first) return std::nullopt;
  }
  return first;
}

void Job::read_seats() {
  std::erase_if(members_, [&](const auto& entry) {
    return !roster_.may_have(
        {meeting::Mark::kPresent, meeting::card_topic(entry.second.seat().uuid), entry.first});
  });
  if (members_.empty()) throw Failure("the job has ended");
  for (auto& [id, member] : members_) {
    for (Seat& seat : member.seats) seat = meeting::read_seat(place(), seat.uuid, id).value_or(seat);
  }
}

void Job::look() {
  auto silent = members_.end();
  const auto all_answer = [&] {
    read_seats();
    silent = std::ranges::find_if(members_, [](const auto& entry) { return entry.second.seat().is_silent; });
    return silent == members_.end();
  };
  if (poll_until(kForTracer, all_answer)) return;
  const Member& member = silent->second;
  throw Failure(member.name() +
                (member.seat().is_stopped ? " is stopped; kill -CONT lets it go on" : " does not answer"));
}

std::string Job::neighbour(const Seat& seat, meeting::Id id) const {
  const std::optional<Seat> other = meeting::read_seat(place(), seat.uuid, id);
  return other ? other->describe() : "";
}

}  // namespace hbmshim::command
