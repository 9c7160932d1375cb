// Freed blocks that wait for a CUevent before their memory is used again.
#pragma once

#include <optional>

#include "shim/driver/submissions.h"
#include "shim/work/fence_timeline.h"
#include "shim/work/shared_wait.h"

namespace hbmshim::work {

// Counts blocks by what they wait for: all work of their context, or that of one stream.
struct WaitingBlocks {
  std::size_t for_context = 0;
  std::size_t for_stream = 0;

  std::size_t total() const { return for_context + for_stream; }
};

// Belongs to one context, which must stay alive during each call. Never waits for the GPU.
class DeferredFrees {
 public:
  // Each holds a retired block until an event from `record` has passed. The context must be current.
  // With cuCtxRecordEvent. Frees share an event if they overlap, or if no submission lies between them. If
  // that has passed, `done` is set to the stamp up to which it covers. The caller has a pass from
  // Captures::exclude.
  CUresult hold_for_context(pool::Pool& pool, const heap::Block& block, RecordEvent record,
                            driver::Submissions::Stamp& done);
  // With cuEventRecord on one stream. Those events pass in any order.
  CUresult hold_for_stream(pool::Pool& pool, const heap::Block& block, RecordEvent record);

  // Releases the blocks whose events have passed.
  void reap();

  // A request waits only for the frees that came before it. If it waited for later ones too, a thread that
  // keeps freeing could keep it waiting for good.
  static Moment now();
  // The blocks that were freed before then, and can still be expected to be released.
  WaitingBlocks waiting(Moment before) const;

  // The bytes held by hold_for_context. It is 0 from a call of note_stall until one more event has passed.
  std::uint64_t backlog() const;
  void note_stall() { stalled_before_ = context_fences_.passed() + 1; }

  // The context has ended, and its events with it.
  void abandon();

 private:
  struct Waiter {
    HeldBlock held;
    std::uint64_t fence;
  };
  // A thread releases its own blocks, which so go back to its own cache in the heap.
  struct alignas(kApart) Queue {
    mutable Ranked<Rank::kDeferredFrees, SpinLock> lock;
    // An empty deque takes memory, and the record of a context stays for good.
    std::optional<std::deque<Waiter>> waiters;
    std::atomic<std::uint64_t> bytes = 0;  // may be read without the lock

    // The caller locks.
    void set_bytes(std::uint64_t now) { bytes.store(now, std::memory_order_relaxed); }
    void release_front(std::size_t most, std::uint64_t passed);
  };

  SharedWait shared_record_;
  std::atomic<driver::Submissions::Stamp> recorded_ = 0;  // before the last of the context's fences
  FenceTimeline context_fences_{FenceTimeline::Passing::kInOrder};
  std::array<Queue, kThreadShards> by_thread_;
  std::atomic<std::uint64_t> stalled_before_ = 0;

  FenceTimeline stream_fences_{FenceTimeline::Passing::kAnyOrder};
};

}  // namespace hbmshim::work
