#include "tools/hbmshim/suspend.h"

#include <algorithm>

#include "shim/base/log.h"
#include "shim/base/timeouts.h"
#include "shim/config/printable.h"
#include "shim/config/text.h"
#include "shim/config/values.h"
#include "shim/meeting/order.h"
#include "tools/hbmshim/failure.h"
#include "tools/hbmshim/groups.h"
#include "tools/hbmshim/output.h"
#include "tools/hbmshim/overview.h"
#include "tools/hbmshim/progress.h"
#include "tools/hbmshim/report.h"

namespace hbmshim::command {
namespace {

using namespace std::chrono_literals;
using meeting::IssuedOrder;
using meeting::Step;

constexpr Wait kForMembers{Wait::kForever, 200us, 1ms};
constexpr Wait kForRoom{Wait::kForever, 200us, 2ms};
// A rank's kernel can be waiting for one that another rank is held from launching. So the first tries are
// short.
constexpr Clock::duration kFirstDrain = 250ms;

Clock::duration read_timeout(const std::optional<std::string>& text) {
  if (!text) return 30s;
  if (const auto time = config::parse_duration(config::unwrapped(*text))) return *time;
  throw Failure("--timeout: cannot read " + config::in_quotes(*text) +
                "; expected a time such as 500ms, 30s or 2m");
}

void require_written(const IssuedOrder& order, const Job& job) {
  if (order.error() != 0)
    throw Failure("cannot write to " + config::in_quotes(job.place()) + ": " +
                  log::error_text(order.error()));
}

std::uint64_t sum_over_seats(const Member& member,
                             FunctionRef<std::uint64_t(const meeting::SwapRecord&)> figure) {
  std::uint64_t sum = 0;
  for (const meeting::Seat& seat : member.seats) sum += figure(seat.record.swap);
  return sum;
}

void show(Progress& progress, const Job& job) {
  std::uint64_t done = 0;
  std::uint64_t total = 0;
  for (const auto& [id, member] : job.members()) {
    done += member.swap().moved;
    total += member.swap().to_move;
  }
  progress.show(std::min(done, total), total);
}

struct Refusal {
  std::string text;
  bool may_pass = false;
};

// Tells all members to take a step, and waits until they have, or one cannot.
std::optional<Refusal> take_step(Job& job, IssuedOrder& order, Step step,
                                 Clock::time_point deadline = Clock::time_point::max()) {
  Progress progress("copying", "to the host");
  std::optional<Refusal> refusal;
  poll_until(kForMembers, [&] {
    if (!order.renew(step)) {
      refusal = {"the job: this command was held up for too long", true};
      return true;
    }
    require_written(order, job);
    job.look();
    if (step == Step::kCopy) show(progress, job);
    bool are_done = true;
    for (const auto& [id, member] : job.members()) {
      const auto is_done = [&](const meeting::Seat& seat) {
        return seat.record.swap.reply.order == order.id() && seat.record.swap.reply.done >= step;
      };
      if (std::ranges::all_of(member.seats, is_done)) continue;
      are_done = false;
      const meeting::Reply& reply = member.swap().reply;
      if (reply.order == order.id() && reply.has_failed != 0) {
        refusal = {member.name() + ": " + config::printable(member.swap().obstacle()), reply.may_pass != 0};
      } else if (!refusal && Clock::now() > deadline) {
        refusal = {member.name() + " has not answered in time"};
        if (!job.user())
          refusal->text += " (a rootless container with several users needs --pid for each process)";
      }
    }
    return are_done || refusal;
  });
  return refusal;
}

std::string seconds_since(Clock::time_point start) {
  const auto hundredths = (Clock::now() - start) / 10ms;
  return std::to_string(hundredths / 100) + "." + std::to_string(100 + hundredths % 100).substr(1) + " s";
}

std::string describe_departure(const Member& member, const Member& before) {
  const auto copied = [](const meeting::SwapRecord& swap) { return swap.totals.copied_out; };
  const auto pinned =
      sum_over_seats(member, [](const meeting::SwapRecord& swap) { return swap.holding.pinned; });
  std::string line =
      member.name() + ": " +
      size_text(
          sum_over_seats(member, [](const meeting::SwapRecord& swap) { return swap.holding.swapped; })) +
      " are off the card, of which " +
      size_text(saturating_sub(sum_over_seats(member, copied), sum_over_seats(before, copied))) +
      " had to be copied";
  if (pinned > 0)
    line += "; " + size_text(pinned) + " stay, as they were exported or marked for a network card or a peer";
  if (const std::string obstacle = member.swap().obstacle(); !obstacle.empty())
    line += "; " + config::printable(obstacle);
  return line + ".\n";
}

// Whom a member that has no room waits for.
std::string describe_wait(const Job& job, const Member& member) {
  for (const meeting::Seat& seat : member.seats) {
    const meeting::Want& want = seat.record.swap.want;
    const std::string obstacle = seat.record.swap.obstacle();
    if (want.bytes == 0 || want.question != 0 || obstacle.empty()) continue;
    const std::string whom = want.holder != 0 ? job.neighbour(seat, want.holder) : "";
    return member.name() + " waits, as " + config::printable(obstacle) +
           (whom.empty() ? "" : "; " + whom + " is to make way");
  }
  return "";
}

std::string largest_holders(const std::string& runtime_dir, const Member& member) {
  constexpr int kMostNamed = 3;
  std::string names;
  for (const CardOverview& card : read_cards(runtime_dir)) {
    const auto seat = std::ranges::find(member.seats, card.uuid, &meeting::Seat::uuid);
    if (seat == member.seats.end() || seat->record.swap.want.bytes == 0) continue;
    int named = 0;
    for (const CardProcess& process : card.processes) {
      if ((process.seat && process.seat->id == seat->id) || ++named > kMostNamed) continue;
      names += (names.empty() ? "; the room is held by pid " : ", pid ") + std::to_string(process.pid) +
               (process.user ? " of " + shown_user(*process.user) : "") +
               (process.held ? " (" + size_text(*process.held) + ")" : "");
    }
  }
  return names;
}

}  // namespace

int suspend(const SuspendRequest& request) {
  const Clock::time_point start = Clock::now();
  const Clock::time_point deadline = start + read_timeout(request.timeout);
  Job job(load_settings(request.runtime_dir).runtime_dir, request.job);
  const std::map<meeting::Id, Member> before = job.members();

  for (Clock::duration drain = kFirstDrain;; drain += drain / 4) {
    drain = std::min({drain, timeouts::kPauseIfNeeded,
                      std::max<Clock::duration>(deadline - Clock::now(), timeouts::kPauseIfIdle)});
    std::optional<Refusal> refusal;
    {
      IssuedOrder order(job.place(), job.ids(), {Step::kHold, request.until_used ? 1U : 0U, drain},
                        job.user());
      require_written(order, job);
      refusal = take_step(job, order, Step::kHold, std::max(deadline, Clock::now()) + timeouts::kSwapAnswer);
      if (!refusal) refusal = take_step(job, order, Step::kCopy);
      const bool are_told = !refusal;
      if (are_told) refusal = take_step(job, order, Step::kLeave, Clock::now() + timeouts::kSwapAnswer);
      if (!refusal) break;
      if (are_told && !refusal->may_pass)
        throw Failure(refusal->text + ", though all were told to leave; hbmshim status shows which have");
    }
    if (!refusal->may_pass || Clock::now() >= deadline)
      throw Failure("cannot suspend " + refusal->text + "; the job runs on");
    // Without a random part, a job with a steady beat could be met at the same bad moment each time.
    sleep_for(std::chrono::milliseconds(10 + meeting::random_id() % 100));
  }

  std::string text =
      std::string(request.until_used ? "Swapped out" : "Suspended") + " in " + seconds_since(start) + ".\n";
  for (const auto& [id, member] : job.members()) text += describe_departure(member, before.at(id));
  write_output(text);
  return 0;
}

int resume(const ResumeRequest& request) {
  const Clock::time_point start = Clock::now();
  const std::string runtime_dir = load_settings(request.runtime_dir).runtime_dir;
  Job job(runtime_dir, request.job);
  const std::map<meeting::Id, Member> before = job.members();
  {
    IssuedOrder order(job.place(), job.ids(), {Step::kResume}, job.user());
    require_written(order, job);
    if (const auto refusal = take_step(job, order, Step::kResume, Clock::now() + timeouts::kSwapAnswer))
      throw Failure("cannot resume " + refusal->text);
  }

  std::optional<Progress> progress(std::in_place, "copying", "to the card");
  std::set<meeting::Id> explained;
  poll_until(kForRoom, [&] {
    job.look();
    show(*progress, job);
    bool are_back = true;
    for (const auto& [id, member] : job.members()) {
      const meeting::Residence residence = member.swap().tenure.residence;
      // One that has been back may have had to make way already.
      const bool has_returned = member.swap().totals.returns > before.at(id).swap().totals.returns;
      if (residence == meeting::Residence::kOnCard || has_returned) continue;
      if (residence == meeting::Residence::kSuspended)
        throw Failure(member.name() + " has been suspended again");
      are_back = false;
      const std::string wait =
          Clock::now() - start > timeouts::kLookout / 2 ? describe_wait(job, member) : "";
      if (!wait.empty() && explained.insert(id).second)
        report_warning(wait + largest_holders(runtime_dir, member) +
                       ". It goes on waiting if this command is ended");
    }
    return are_back;
  });
  progress.reset();
  write_output("Running after " + seconds_since(start) + ".\n");
  return 0;
}

}  // namespace hbmshim::command
