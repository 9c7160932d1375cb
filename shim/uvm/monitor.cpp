#include "shim/uvm/monitor.h"

#include <unistd.h>

#include <cstdlib>

#include "shim/base/background.h"
#include "shim/base/log.h"
#include "shim/base/units.h"
#include "shim/driver/api.h"
#include "shim/uvm/counters.h"

namespace hbmshim::uvm {
namespace {

// What a crash can lose, besides what the driver has yet to hand to CUPTI.
constexpr auto kCollectEvery = std::chrono::milliseconds(250);
constexpr auto kLookEvery = std::chrono::milliseconds(5);
constexpr auto kShortestFlush = std::chrono::milliseconds(2);
constexpr std::uint64_t kTimeoutNs = 1'000'000'000;
constexpr std::uint64_t kTimeoutAtExitNs = 30'000'000;  // a kernel may still be running

bool any_device_has(CUdevice_attribute attribute, int device_count) {
  for (CUdevice device = 0; device < device_count; ++device) {
    if (driver::attribute(device, attribute) != 0) return true;
  }
  return false;
}

bool is_managed(std::uint64_t address) {
  unsigned managed = 0;
  return driver::cuPointerGetAttribute(&managed, CU_POINTER_ATTRIBUTE_IS_MANAGED, address) == CUDA_SUCCESS &&
         managed != 0;
}

}  // namespace

Monitor::Monitor(const config::Settings& settings, trace::Recorder& recorder, ledger::Ledger* ledger,
                 int device_count)
    : cupti_file_(settings.cupti),
      recorder_(recorder),
      ledger_(ledger),
      reaches_system_memory_(any_device_has(CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS, device_count)),
      router_(recorder, settings.trace.empty()),
      cards_(device_count) {}

void Monitor::start() {
  if (State fresh = State::kFresh; !state_.compare_exchange_strong(fresh, State::kStarting)) return;
  trace::Counting counting = counters::start(cupti_file_);
  counting.host_reads_device = any_device_has(CU_DEVICE_ATTRIBUTE_DIRECT_MANAGED_MEM_ACCESS_FROM_HOST,
                                              static_cast<int>(cards_.size()));
  router_.note(counting);
  if ((counting.kinds & bit_of(trace::PageEventKind::kGpuFault)) != 0) gaps_.emplace();
  publish(counting.kinds != 0);
  if (counting.kinds == 0)
    log::warn("migrations and faults of managed memory are not counted: %s", counting.reason.c_str());
  state_ = counting.kinds != 0 ? State::kCounting : State::kOver;
}

void Monitor::context_registered() {
  if (has_met_context_.exchange(true)) return;
  if (state_ != State::kOver && !(start_background_thread("hbmshim-cupti", [this] { keep_flushing(); }) &&
                                  start_background_thread("hbmshim-uvm", [this] { keep_collecting(); })))
    log::warn("cannot start a thread, so migrations and faults are collected only at exit");
  static Monitor* const self = this;
  static const pid_t kProcess = getpid();
  if (std::atexit([] {
        if (getpid() == kProcess) self->finish();
      }) != 0)
    log::warn("cannot register an exit handler, so the last migrations and faults are lost");
}

// In a storm of faults, CUPTI keeps up with the driver's queue only while it is flushed without a pause: with
// 10 ms between flushes it loses a third of the records. So this thread does nothing else, and rests only
// while no page is likely to move.
void Monitor::keep_flushing() {
  for (auto last = Clock::now(); state_ != State::kOver && !has_finished_;) {
    const bool is_due = router_.has_live_regions() || had_events_ || Clock::now() - last >= kCollectEvery;
    if (!is_due || state_ != State::kCounting) {
      sleep_for(kLookEvery);
      continue;
    }
    last = Clock::now();
    if (const auto pass = enter_driver(); !pass || !counters::flush()) return;
    sleep_for(last + kShortestFlush - Clock::now());
  }
}

void Monitor::keep_collecting() {
  for (bool more = true; more;) {
    sleep_for(kCollectEvery);
    try {
      const auto pass = enter_driver();
      more = pass && collect(kTimeoutNs);
    } catch (const std::exception& error) {
      log::warn("some migrations and faults are lost: %s", error.what());
    }
  }
}

void Monitor::finish() {
  try {
    has_finished_ = true;
    if (state_ == State::kCounting) counters::flush();
    collect(kTimeoutAtExitNs);
    if (const auto result = router_.result()) log::announce(result->text(recorder_));
  } catch (const std::exception& error) {
    log::warn("cannot sum up managed memory: %s", error.what());
  }
}

bool Monitor::collect(std::uint64_t timeout_ns) {
  const std::lock_guard lock(collecting_);
  if (state_ != State::kCounting) return state_ != State::kOver;
  const std::uint64_t now_ns = recorder_.journal().now_ns();
  counters::Batch batch = counters::take();
  had_events_ = !batch.events.empty();
  std::optional<std::uint64_t> asked_block;
  EventRouter::Stranger answer{};
  for (trace::PageEvent& event : batch.events) {
    event.start_ns = std::min(saturating_sub(event.start_ns, recorder_.journal().start_ns()),
                              recorder_.journal().now_ns());
    count(event);
    if (gaps_) gaps_->add(event);
    if (router_.add(event)) continue;
    const std::uint64_t block = event.address / RegionHistory::kBlock;
    if (std::exchange(asked_block, block) != block) answer = identify(event.address);
    router_.add(event, &answer);
  }
  if (gaps_)
    batch.dropped += gaps_->settle(saturating_sub(now_ns, batch.is_last ? kTimeoutAtExitNs : timeout_ns));
  if (batch.dropped > 0) {
    router_.note(trace::Dropped{batch.dropped});
    if (!cards_.empty()) cards_[last_card_].dropped += batch.dropped;
  }
  if (batch.is_last) {
    const trace::Counting end{.reason = "a profiler took over CUPTI, which serves one client"};
    router_.note(end);
    log::warn("migrations and faults of managed memory are no longer counted: %s", end.reason.c_str());
    state_ = State::kOver;
  }
  if (!batch.events.empty() || batch.dropped > 0 || batch.is_last) publish(!batch.is_last);
  return !batch.is_last;
}

void Monitor::count(const trace::PageEvent& event) {
  const auto add = [&](std::int32_t device, std::uint64_t ledger::Paging::*figure) {
    if (device < 0 || static_cast<std::size_t>(device) >= cards_.size()) return;
    last_card_ = device;
    cards_[last_card_].*figure += event.amount;
  };
  if (is_transfer(event.kind)) {
    add(event.source, &ledger::Paging::migrated_out);
    add(event.destination, &ledger::Paging::migrated_in);
  } else if (event.kind == trace::PageEventKind::kGpuFault) {
    add(event.source, &ledger::Paging::faults);
  } else if (event.kind == trace::PageEventKind::kCpuFault) {
    add(static_cast<std::int32_t>(last_card_), &ledger::Paging::faults);
  }
}

void Monitor::publish(bool is_counting) {
  for (std::size_t card = 0; ledger_ != nullptr && card < cards_.size(); ++card)
    ledger_->publish_paging(card, is_counting ? std::optional(cards_[card]) : std::nullopt);
}

EventRouter::Stranger Monitor::identify(std::uint64_t address) const {
  using enum trace::RegionKind;
  if (!is_managed(address)) return {reaches_system_memory_ ? kSystem : kUnknown};
  EventRouter::Stranger variable{kVariable};
  driver::cuPointerGetAttribute(&variable.address, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, address);
  driver::cuPointerGetAttribute(&variable.bytes, CU_POINTER_ATTRIBUTE_RANGE_SIZE, address);
  return variable.address != 0 && variable.bytes != 0 ? variable : EventRouter::Stranger{kUnknown};
}

void Monitor::note(const trace::Allocation& allocation, const void* owner) {
  if (allocation.route == trace::Route::kManaged)
    router_.begin({.origin = allocation.origin, .address = allocation.address, .bytes = allocation.requested},
                  owner);
}

void Monitor::note(trace::Hint hint) {
  if (router_.add(hint)) return;
  const EventRouter::Stranger stranger = identify(hint.address);
  router_.add(hint, &stranger);
}

void Monitor::note_symbol(const char* name, std::uint64_t address, std::uint64_t bytes) {
  if (bytes == 0 || !is_managed(address)) return;
  router_.begin({.kind = trace::RegionKind::kVariable, .address = address, .bytes = bytes, .name = name},
                nullptr);
}

}  // namespace hbmshim::uvm
