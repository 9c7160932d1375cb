#include "shim/work/deferred_frees.h"

#include <algorithm>
#include <limits>
#include <mutex>

#include "shim/driver/scopes.h"

namespace hbmshim::runtime {
namespace {

// More than one, so that a run of frees drains the queue; few, so that no single free pays for a backlog.
constexpr std::size_t kReapedPerFree = 2;
constexpr std::size_t kAll = std::numeric_limits<std::size_t>::max();

constinit std::atomic<std::uint64_t> moments = 0;

}  // namespace

CUresult DeferredFrees::hold_for_context(pool::Pool& pool, const heap::Block& block, RecordEvent record) {
  std::uint64_t milestone = 0;
  HBMSHIM_TRY(milestones_.set(record, milestone));
  const std::uint64_t passed = milestones_.passed();
  Queue& queue = by_thread_[thread_slot()];
  const std::lock_guard lock(queue.lock);
  queue.release_front(kReapedPerFree, [&](const Held& held) { return held.milestone <= passed; });
  queue.push({.pool = &pool, .block = block, .since = Moment{moments.load()}, .milestone = milestone});
  return CUDA_SUCCESS;
}

CUresult DeferredFrees::hold_for_stream(pool::Pool& pool, const heap::Block& block, RecordEvent record) {
  const driver::RelaxedCapture relaxed;
  const std::lock_guard lock(by_stream_.lock);
  by_stream_.release_front(kReapedPerFree,
                           [&](const Held& held) { return stream_events_.take_back_if_passed(held.event); });
  CUevent event = nullptr;
  HBMSHIM_TRY(stream_events_.lend(record, event));
  by_stream_.push({.pool = &pool, .block = block, .since = Moment{moments.load()}, .event = event});
  return CUDA_SUCCESS;
}

void DeferredFrees::reap() {
  milestones_.advance();
  if (const std::uint64_t passed = milestones_.passed(); passed > 0) {
    for (Queue& queue : by_thread_) {
      const std::lock_guard lock(queue.lock);
      queue.release_front(kAll, [&](const Held& held) { return held.milestone <= passed; });
    }
  }

  const std::lock_guard lock(by_stream_.lock);
  if (!by_stream_.held || by_stream_.held->empty()) return;
  const driver::RelaxedCapture relaxed;
  std::erase_if(*by_stream_.held, [&](const Held& held) {
    if (!stream_events_.take_back_if_passed(held.event)) return false;
    held.pool->release(held.block);
    by_stream_.bytes -= held.block.bytes;
    return true;
  });
}

DeferredFrees::Moment DeferredFrees::now() { return Moment{++moments}; }

std::size_t DeferredFrees::waiting(Moment before) const {
  if (milestones_.is_failing() || stream_events_.is_failing()) return 0;
  std::size_t count = by_stream_.count_before(before);
  for (const Queue& queue : by_thread_) count += queue.count_before(before);
  return count;
}

std::uint64_t DeferredFrees::backlog() const {
  if (milestones_.is_failing() || milestones_.passed() < stalled_before_) return 0;
  std::uint64_t bytes = 0;
  for (const Queue& queue : by_thread_) {
    const std::lock_guard lock(queue.lock);
    bytes += queue.bytes;
  }
  return bytes;
}

void DeferredFrees::abandon() {
  milestones_.abandon();
  for (Queue& queue : by_thread_) {
    const std::lock_guard lock(queue.lock);
    queue.clear();
  }
  const std::lock_guard lock(by_stream_.lock);
  by_stream_.clear();
  stream_events_.abandon();
}

void DeferredFrees::Queue::push(const Held& block) {
  if (!held) held.emplace();
  held->push_back(block);
  bytes += block.block.bytes;
}

void DeferredFrees::Queue::release_front(std::size_t most, FunctionRef<bool(const Held&)> has_passed) {
  for (; most > 0 && held && !held->empty() && has_passed(held->front()); --most) {
    const Held& front = held->front();
    front.pool->release(front.block);
    bytes -= front.block.bytes;
    held->pop_front();
  }
}

std::size_t DeferredFrees::Queue::count_before(Moment moment) const {
  const std::lock_guard guard(lock);
  return held ? std::ranges::count_if(*held, [&](const Held& block) { return block.since < moment; }) : 0;
}

void DeferredFrees::Queue::clear() {
  held.reset();
  bytes = 0;
}

}  // namespace hbmshim::runtime
