#include "shim/swap/swapper.h"

#include <csignal>

#include "shim/base/background.h"
#include "shim/base/inside_hook.h"
#include "shim/meeting/turns.h"
#include "shim/swap/departure.h"

namespace hbmshim::swap {

using meeting::Residence;
using meeting::Step;
using memory::DeviceMemory;

Swapper::Swapper(std::vector<DeviceMemory*> devices) : journey_(std::move(devices)) {
  journey_.wait_while_away = wait_while_away;
  journey_.on_signal = on_signal;
  instance_ = this;
}

bool Swapper::start() {
  return is_started_.exchange(true) ||
         (is_started_ = start_background_thread("hbmshim-swap", [this] { run(); }));
}

void Swapper::wake() {
  if (start()) journey_.alarm.ring();
}

void Swapper::run() {
  while (true) {
    Clock::duration pause{};
    if (const auto pass = enter_driver(PassKind::kWaitsForGpu); pass) {
      const std::lock_guard lock(mutex_);
      pause = step();
    } else {
      return;
    }
    journey_.alarm.sleep(pause);
  }
}

void Swapper::wait_while_away() {
  const Uncancellable inside;
  Journey& journey = instance_->journey_;
  if (Clock::time_point never{}; journey.called_at.compare_exchange_strong(never, Clock::now()))
    journey.alarm.ring();

  if (process_is_exiting()) {
    // The library's threads have stopped.
    int devices = 0;
    const bool is_due = driver::cuDeviceGetCount(&devices) == CUDA_ERROR_DEINITIALIZED ||
                        Clock::now() - journey.called_at.load() > timeouts::kHeldAtExit;
    if (const std::unique_lock lock(instance_->mutex_, std::try_to_lock); lock && is_due) {
      journey.stops_for_exit = false;
      instance_->step();
    }
  }
  const bool may_end_soon =
      journey.is_about_to_end || Clock::now() - journey.called_at.load() < timeouts::kWhileAway;
  sleep_for(may_end_soon ? timeouts::kAtGate.longest_pause : timeouts::kWhileAway);
}

void Swapper::on_signal(int signal) {
  Journey& journey = instance_->journey_;
  if (signal == SIGTERM || journey.called_at.load() != Clock::time_point{}) journey.is_to_end = true;
  journey.alarm.ring();
}

Clock::duration Swapper::step() try {
  const driver::Gate::Exemption exemption;
  meeting::Standing& standing = journey_.shared.standing;
  DeviceMemory* seated = nullptr;
  for (DeviceMemory* device : journey_.devices) {
    const meeting::Neighbours* neighbours = device->presence().known_neighbours();
    if (neighbours == nullptr) continue;
    if (seated == nullptr || device->bytes_at(pool::Place::kSwapped) > 0) seated = device;
    if (process_is_exiting()) device->presence().keep_seat();
    if (!neighbours->is_addressed()) continue;
    take_orders(*neighbours);
    answer_questions(*device);
  }
  if (standing.residence() == Residence::kOnCard) {
    homecoming_.reset();
    is_resumed_ = false;
    journey_.cargo.trim();
    return timeouts::kKeeperAtRest;
  }

  int devices = 0;
  const bool is_called = journey_.called_at.load() != Clock::time_point{};
  if (is_called && (journey_.is_to_end || driver::cuDeviceGetCount(&devices) == CUDA_ERROR_DEINITIALIZED))
    standing.set_residence(Residence::kSwapped);
  const bool is_wanted = is_resumed_ || is_called;
  std::optional<Clock::duration> pause = timeouts::kKeeperAtRest;
  if (is_wanted && standing.residence() == Residence::kSwapped) {
    pause = (homecoming_ ? *homecoming_ : homecoming_.emplace(journey_)).advance();
    if (!pause) {
      homecoming_.reset();
      is_resumed_ = false;
      return {};
    }
  }
  return seated != nullptr && journey_.cargo.lock_some(*seated) ? Clock::duration{} : *pause;
} catch (const std::exception& error) {
  log::debug("swap skips a step: %s", error.what());
  return timeouts::kKeeperRound;
}

void Swapper::take_orders(const meeting::Neighbours& neighbours) {
  std::vector<meeting::Order> orders = meeting::Order::find(neighbours.roster());
  std::erase_if(obeyed_, [&](meeting::Id id) {
    return obeyed_.size() > meeting::kMostOrdered && std::ranges::count(orders, id, &meeting::Order::id) == 0;
  });
  for (meeting::Order& order : orders) {
    if (obeyed_.insert(order.id()).second && order.stands()) obey(order);
  }
}

void Swapper::obey(meeting::Order& order) {
  meeting::Standing& standing = journey_.shared.standing;
  const auto reply = [&](const meeting::Reply& what) {
    journey_.log.publish([&](meeting::SwapRecord& record) { record.reply = what; });
  };
  if (order.terms().step == Step::kResume) {
    is_resumed_ = standing.residence() != Residence::kOnCard;
    if (is_resumed_) standing.set_residence(Residence::kSwapped);
    return reply({order.id(), Step::kResume});
  }

  // The command may have ended just after its last word.
  const auto is_told = [&](Step step) {
    poll_until({Wait::kForever, timeouts::kAtGate.longest_pause, timeouts::kWaiterPause},
               [&] { return !order.stands() || order.terms().step >= step || process_is_exiting(); });
    if (order.terms().step >= step) return true;
    reply({order.id(), Step::kNone, 1, 1});
    return false;
  };
  Departure departure(journey_, std::min(order.terms().drain, timeouts::kPauseIfNeeded));
  if (departure.obstacle().empty()) {
    reply({order.id(), Step::kHold});
    if (!is_told(Step::kCopy)) return;
    departure.pack_all([&] { return order.stands(); });
  }
  if (!departure.obstacle().empty()) {
    departure.give_up();
    // The command's next try goes on without a member that has exited.
    return reply({order.id(), Step::kNone, 1, departure.may_pass() || process_is_exiting() ? 1U : 0U});
  }
  reply({order.id(), Step::kCopy});
  if (!is_told(Step::kLeave)) return;
  homecoming_.reset();
  is_resumed_ = false;
  departure.leave(order.terms().until_used != 0 ? Residence::kSwapped : Residence::kSuspended);
  reply({order.id(), Step::kLeave});
}

void Swapper::answer_questions(DeviceMemory& device) {
  meeting::Neighbours& neighbours = device.presence().neighbours();
  std::vector<meeting::Seat> waiters = neighbours.rivals(journey_.shared.standing.max_priority());
  const auto answered = neighbours.own_seat().record.swap.answers;
  std::erase_if(waiters, [&](const meeting::Seat& seat) {
    const meeting::Want& want = seat.record.swap.want;
    return want.question == 0 || want.holder != meeting::own_id() ||
           std::ranges::count(answered, want.question, &meeting::Answered::question) > 0;
  });
  if (waiters.empty()) return;
  // One in each step, so that no number of questions can keep an order or the return waiting.
  const meeting::Seat& first = *std::ranges::min_element(waiters, meeting::is_ahead);
  const meeting::Answer answer = make_way(device, first);
  neighbours.publish([&](meeting::SeatRecord& record) {
    std::shift_right(record.swap.answers.begin(), record.swap.answers.end(), 1);
    record.swap.answers.front() = {first.record.swap.want.question, answer};
  });
  if (waiters.size() > 1 && waiters.size() <= answered.size()) journey_.alarm.ring();
}

meeting::Answer Swapper::make_way(DeviceMemory& device, const meeting::Seat& waiter) {
  meeting::Standing& standing = journey_.shared.standing;
  const bool is_away = driver::Gate::is_away();
  // A call since the keeper's last round has been noted, but not when the latest was.
  if (!is_away && !driver::Gate::awaits_call()) standing.note_gpu_call();
  device.presence().publish();
  meeting::Seat self = device.presence().neighbours().own_seat();
  const auto is_due = [&] {
    return meeting::due_at(self, waiter).value_or(meeting::kAfterItsTurn) <= Clock::now();
  };
  if (!is_due()) return meeting::Answer::kNotDue;
  self.record.swap.tenure.idle_at = meeting::kAfterItsTurn;
  const bool only_if_idle = !is_due();

  Departure departure(journey_, only_if_idle ? timeouts::kPauseIfIdle : timeouts::kPauseIfNeeded);
  if (only_if_idle && departure.may_pass() && !departure.obstacle().empty()) {
    standing.note_gpu_call();
    device.presence().publish();
    return meeting::Answer::kNotDue;
  }
  // A job that is loading asks again and again, so each answer gives up to as much as those before.
  const std::uint64_t streak =
      std::min(device.bytes_at(pool::Place::kSwapped), memory::Mover::kLargestStep / 2);
  if (!departure.obstacle().empty() ||
      !departure.pack(device,
                      std::clamp(waiter.record.swap.want.lacks, streak, meeting::Waiter::kLargestAnswer))) {
    departure.give_up();
    return departure.may_pass() ? meeting::Answer::kCannotPause : meeting::Answer::kCannotMove;
  }
  departure.leave(is_away ? standing.residence() : Residence::kSwapped);
  return meeting::Answer::kGiven;
}

std::string Swapper::swap_out() {
  if (!start()) return "no thread can be started to bring the memory back";
  const std::lock_guard lock(mutex_);
  const driver::Gate::Exemption exemption;
  const Residence residence = journey_.shared.standing.residence();
  Departure departure(journey_, timeouts::kPauseIfNeeded);
  if (departure.obstacle().empty() && departure.pack_all([] { return true; })) {
    departure.leave(residence == Residence::kOnCard ? Residence::kSwapped : residence);
  } else {
    departure.give_up();
  }
  journey_.alarm.ring();
  return departure.obstacle();
}

}  // namespace hbmshim::swap
