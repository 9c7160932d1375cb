// A Supply on which nothing helps unless a test says so, and which notes the steps that are taken.
#pragma once

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "shim/memory/reclaimer.h"
#include "tests/unit/fake_timer.h"

namespace hbmshim::memory {

// A method that does something calls step() with its name. One that only answers reads a public member.
class FakeSupply final : public Supply {
 public:
  using Steps = std::vector<std::string>;
  using Splits = std::vector<std::pair<std::uint64_t, Urgency>>;
  static constexpr Clock::duration kNever = Clock::duration::max();
  static constexpr Clock::duration kTrickle = std::chrono::seconds(1);

  explicit FakeSupply(const FakeTimer& timer) : timer_(timer) {}

  Status attempt(Margin margin) override {
    if (++attempts > 1'000'000) throw std::runtime_error("the attempts do not end");
    const bool fits = is_cured_ || has_come(room_at) || freed_by_splits_ >= lacks ||
                      (fits_in_margin && margin == Margin::kUse);
    return fits ? Status() : failure;
  }
  bool take_mapped() override { return step("take mapped"); }
  bool take_mapped_spill() override { return step("take mapped spill"); }
  bool spill() override { return step("spill") && timer_.elapsed() >= can_spill_at; }

  std::uint64_t capacity() override { return card_bytes; }
  std::optional<pool::MemorySnapshot> snapshot() override {
    auto now = memory;
    if (now) now->free += freed_by_splits_ + kMiB * (std::min(timer_.elapsed(), trickle_until) / kTrickle);
    return now;
  }
  void refresh_quota() override { step("refresh"); }
  std::uint64_t give_back(std::uint64_t bytes) override {
    step("give back");
    const std::uint64_t part = std::min(bytes, idle);
    idle -= part;
    given.push_back(part);
    return part;
  }
  bool trim_driver_pools() override { return step("trim"); }
  std::uint64_t split(std::uint64_t bytes, Urgency urgency) override {
    step("split");
    splits.emplace_back(bytes, urgency);
    const std::uint64_t part = std::min(bytes, holes);
    holes -= part;
    freed_by_splits_ += part;
    return part;
  }

  bool ask_neighbours(Shortage::Of of, meeting::Offer offer) override {
    const bool for_holes = offer == meeting::Offer::kHoles;
    step(std::string(of == Shortage::Of::kLimit ? "ask group" : "ask card") +
         (for_holes ? " for holes" : ""));
    answered_at_ = for_holes ? holes_take : answers_take;
    if (answered_at_ != kNever) answered_at_ += timer_.elapsed();
    if (of == Shortage::Of::kLimit && group_makes_room) failure = CUDA_ERROR_OUT_OF_MEMORY;
    return is_asking = (for_holes ? holes_take : answers_take) != Clock::duration::zero();
  }
  bool have_all_answered() override { return has_come(answered_at_); }
  void stop_asking(bool /*in_vain*/) override { is_asking = false; }

  bool await_swap(const Shortage& /*shortage*/, Margin /*margin*/) override {
    if (swaps == 0) return false;
    --swaps;
    step("await swap");
    return is_awaiting_swap = true;
  }
  void stop_awaiting_swap(bool /*is_served*/) override { is_awaiting_swap = false; }

  Room room() override {
    const pool::MemorySnapshot now = snapshot().value_or(pool::MemorySnapshot{});
    return {memory ? std::optional(now.on_card({})) : std::nullopt, now.under_limit({})};
  }
  void begin_wait(const Shortage& shortage, Clock::duration /*longest*/) override {
    waits_for = shortage.bytes;
  }
  bool pause(Clock::duration duration) override {
    ++pauses;
    timer_.sleep(std::min(duration, interrupt_at - timer_.elapsed()));
    return !has_come(interrupt_at);
  }
  void end_wait() override { waits_for.reset(); }

  void reap() override { is_cured_ = is_cured_ || has_come(reap_helps_at); }
  std::size_t count_deferred_frees() override {
    return std::ranges::count_if(frees_done_at, [&](Clock::duration time) { return !has_come(time); });
  }
  std::size_t deferred_frees_left() override {
    step("wait for frees");
    timer_.sleep(count_takes);
    return count_deferred_frees();
  }
  bool has_backlog() override { return !has_come(backlog_until); }
  void note_stall() override { step("note stall"); }

  bool took(const std::string& name) const { return std::ranges::find(steps, name) != steps.end(); }

  // The scene. Times count from the timer's start.
  std::string cure;  // the step that serves the request, or after which an attempt does
  Status failure = CUDA_ERROR_OUT_OF_MEMORY;
  Clock::duration room_at = kNever;
  Clock::duration interrupt_at = kNever;
  Clock::duration can_spill_at{};
  int swaps = 0;  // how often neighbours make way
  bool is_awaiting_swap = false;
  bool fits_in_margin = false;
  bool group_makes_room = false;  // under the limit, which leaves the card short
  std::uint64_t card_bytes = 16 * kGiB;
  std::uint64_t idle = 0;
  std::uint64_t holes = 0;
  std::uint64_t lacks = ~std::uint64_t{0};  // an attempt succeeds once splits have freed this much
  std::optional<pool::MemorySnapshot> memory;
  Clock::duration answers_take{};   // zero: there are no neighbours
  Clock::duration holes_take{};     // the same, for those that have holes
  Clock::duration trickle_until{};  // until then, a MiB becomes free in each kTrickle
  Clock::duration backlog_until{};
  std::vector<Clock::duration> frees_done_at;
  Clock::duration reap_helps_at = kNever;  // an attempt succeeds after a reap at this time or later
  Clock::duration count_takes{};           // deferred_frees_left

  // What happened. A step that is repeated at once is noted once.
  Steps steps;
  std::vector<std::uint64_t> given;
  Splits splits;
  int attempts = 0;
  int pauses = 0;
  bool is_asking = false;
  std::optional<std::uint64_t> waits_for;

 private:
  bool has_come(Clock::duration time) const { return timer_.elapsed() >= time; }

  // Returns whether it is the cure.
  bool step(const std::string& name) {
    if (steps.empty() || steps.back() != name) steps.push_back(name);
    is_cured_ = is_cured_ || (name == cure && name != "spill");  // which makes no room on the card
    return name == cure;
  }

  const FakeTimer& timer_;
  bool is_cured_ = false;
  std::uint64_t freed_by_splits_ = 0;
  Clock::duration answered_at_{};
};

}  // namespace hbmshim::memory
