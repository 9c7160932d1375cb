// Freed blocks that wait for an event before their memory is used again.
#pragma once

#include <array>
#include <atomic>
#include <deque>
#include <optional>

#include "shim/base/spin_lock.h"
#include "shim/base/thread_slot.h"
#include "shim/pool/pool.h"
#include "shim/work/event_stock.h"
#include "shim/work/fence_timeline.h"

namespace hbmshim::runtime {

// Belongs to one context, which must stay alive during each call. Never waits for the GPU. Its locks come
// before the pool's.
class DeferredFrees {
 public:
  // Each holds a retired block until an event from `record` has passed. The context must be current.
  // An event on the whole context, which frees that overlap share: see FenceTimeline::set.
  CUresult hold_for_context(pool::Pool& pool, const heap::Block& block, RecordEvent record);
  // An event on one stream. Those pass in any order.
  CUresult hold_for_stream(pool::Pool& pool, const heap::Block& block, RecordEvent record);

  // Releases the blocks whose events have passed.
  void reap();

  // Parts the frees before now from those after. Whoever waited for the later ones too could be kept waiting
  // for good by a busy thread.
  enum class Moment : std::uint64_t {};
  static Moment now();
  // The blocks that were freed before then, and can still be expected to come out.
  std::size_t waiting(Moment before) const;

  // The bytes held for the whole context's work. It is 0 from a call of note_stall until some of that is
  // done.
  std::uint64_t backlog() const;
  void note_stall() { stalled_before_ = milestones_.passed() + 1; }

  // The context has ended, and its events with it.
  void abandon();

 private:
  struct Held {
    pool::Pool* pool;
    heap::Block block;
    Moment since;
    std::uint64_t milestone = 0;  // in by_thread_
    CUevent event = nullptr;      // in by_stream_
  };
  // A thread releases its own blocks, which so go back to its own lane of the heap.
  struct alignas(kApart) Queue {
    mutable SpinLock lock;
    std::optional<std::deque<Held>> held;  // an empty deque takes memory, and contexts' records stay for good
    std::uint64_t bytes = 0;

    // The caller locks, for all but count_before.
    void push(const Held& block);
    void release_front(std::size_t most, FunctionRef<bool(const Held&)> has_passed);
    std::size_t count_before(Moment moment) const;
    void clear();
  };

  FenceTimeline milestones_;
  std::array<Queue, kThreadSlots> by_thread_;
  std::atomic<std::uint64_t> stalled_before_ = 0;

  Queue by_stream_;
  EventStock stream_events_;  // under that queue's lock
};

}  // namespace hbmshim::runtime
