#include "shim/work/deferred_frees.h"

#include <algorithm>
#include <limits>

#include "shim/driver/scopes.h"

namespace hbmshim::work {
namespace {

// More than one, so that a run of frees drains the queue; few, so that no single free pays for a backlog.
constexpr std::size_t kReapedPerFree = 2;

constinit std::atomic<std::uint64_t> moments = 0;

}  // namespace

CUresult DeferredFrees::hold_for_context(pool::Pool& pool, const heap::Block& block, RecordEvent record,
                                         driver::Submissions::Stamp& done) {
  if (const auto recorded = recorded_.load(); driver::Submissions::none_since(recorded)) {
    const std::uint64_t fence = context_fences_.last();
    reap();
    if (context_fences_.passed() >= fence) {
      pool.release(block);
      done = recorded;
      return CUDA_SUCCESS;
    }
  } else {
    const auto add_fence = [&] {
      const auto stamp = driver::Gate::stamp_for_wait();
      HBMSHIM_TRY(context_fences_.add(record));
      recorded_.store(stamp, std::memory_order_release);
      return CUDA_SUCCESS;
    };
    HBMSHIM_TRY(shared_record_.wait(add_fence));
  }
  const Waiter waiter{{&pool, block, Moment{moments.load()}}, context_fences_.last()};
  const std::uint64_t passed = context_fences_.passed();
  Queue& queue = by_thread_[thread_shard()];
  const std::lock_guard lock(queue.lock);
  queue.release_front(kReapedPerFree, passed);
  if (!queue.waiters) queue.waiters.emplace();
  queue.waiters->push_back(waiter);
  queue.set_bytes(queue.bytes + block.bytes);
  return CUDA_SUCCESS;
}

CUresult DeferredFrees::hold_for_stream(pool::Pool& pool, const heap::Block& block, RecordEvent record) {
  const driver::RelaxedCapture relaxed;
  return stream_fences_.add(record, {&pool, block, Moment{moments.load()}});
}

void DeferredFrees::reap() {
  if (context_fences_.passed() != context_fences_.last() ||
      stream_fences_.passed() != stream_fences_.last()) {
    const driver::RelaxedCapture relaxed;
    context_fences_.poll();
    stream_fences_.poll();
  }
  const std::uint64_t passed = context_fences_.passed();
  if (passed == 0) return;
  for (Queue& queue : by_thread_) {
    if (queue.bytes == 0) continue;
    const std::lock_guard lock(queue.lock);
    queue.release_front(std::numeric_limits<std::size_t>::max(), passed);
  }
}

Moment DeferredFrees::now() { return Moment{++moments}; }

WaitingBlocks DeferredFrees::waiting(Moment before) const {
  if (context_fences_.is_failing() || stream_fences_.is_failing()) return {};
  WaitingBlocks blocks{.for_stream = stream_fences_.blocks_held_before(before)};
  for (const Queue& queue : by_thread_) {
    const std::lock_guard lock(queue.lock);
    if (queue.waiters)
      blocks.for_context +=
          std::ranges::count_if(*queue.waiters, [&](const Waiter& one) { return one.held.since < before; });
  }
  return blocks;
}

std::uint64_t DeferredFrees::backlog() const {
  if (context_fences_.is_failing() || context_fences_.passed() < stalled_before_) return 0;
  std::uint64_t bytes = 0;
  for (const Queue& queue : by_thread_) bytes += queue.bytes;
  return bytes;
}

void DeferredFrees::abandon() {
  context_fences_.abandon();
  stream_fences_.abandon();
  for (Queue& queue : by_thread_) {
    const std::lock_guard lock(queue.lock);
    queue.waiters.reset();
    queue.bytes = 0;
  }
}

void DeferredFrees::Queue::release_front(std::size_t most, std::uint64_t passed) {
  for (; most > 0 && waiters && !waiters->empty() && waiters->front().fence <= passed; --most) {
    const HeldBlock& front = waiters->front().held;
    front.pool->release(front.block);
    set_bytes(bytes - front.block.bytes);
    waiters->pop_front();
  }
}

}  // namespace hbmshim::work
