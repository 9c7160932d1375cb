// Numbered CUevents of one context, each used again once it has passed.
#pragma once

#include <array>
#include <atomic>
#include <deque>
#include <span>
#include <vector>

#include "shim/base/spin_lock.h"
#include "shim/pool/pool.h"

namespace hbmshim::work {

// Orders frees against requests: see DeferredFrees::now.
enum class Moment : std::uint64_t {};

// A retired block that is released when a fence has passed.
struct HeldBlock {
  pool::Pool* pool = nullptr;  // null: none
  heap::Block block;
  Moment since{};
};

using RecordEvent = FunctionRef<CUresult(CUevent)>;

// Thread-safe, and never waits for the GPU. cuEventRecord and cuEventQuery can block, so they are called
// without the lock. The context must stay alive during each call, and the caller is in a
// driver::RelaxedCapture if a capture may be open.
class FenceTimeline {
 public:
  // In order: a fence passes only after those that were recorded before it, as with cuCtxRecordEvent.
  enum class Passing : std::uint8_t { kInOrder, kAnyOrder };
  explicit FenceTimeline(Passing passing) : passing_(passing) {}

  // Has `record` record the next fence. The context must be current.
  CUresult add(RecordEvent record, const HeldBlock& held = {});

  // Asks the driver which have passed, and releases their blocks.
  void poll();

  // Numbers start at 1.
  std::uint64_t last() const { return last_.load(std::memory_order_acquire); }
  // All up to this one are known to have passed.
  std::uint64_t passed() const { return passed_.load(std::memory_order_acquire); }
  std::size_t blocks_held_before(Moment moment) const;
  // The last cuEventQuery gave an error: the context has faulted, and no event will pass.
  bool is_failing() const { return failing_.load(std::memory_order_relaxed); }

  // The context has ended, and its events with it.
  void abandon();

 private:
  struct Fence {
    std::uint64_t number;
    CUevent event;
    // The last number when its record began. Threads that record at once may number theirs in any order.
    std::uint64_t follows;
    HeldBlock held;
  };
  // A copy, with which an event is queried. If another thread has meanwhile found it passed and recorded it
  // again, the answer is about the later record, but the number is then no longer pending.
  struct Query {
    std::uint64_t number;
    CUevent event;
    std::uint64_t follows;
    bool has_passed;
  };

  // The lock is held for these two.
  std::span<Query> begin_queries(std::uint64_t after, std::span<Query> space);

  void finish_queries(std::span<const Query> queries);

  // Returns whether the fence has passed.
  bool ask(Query& query);
  void destroy_surplus_events();

  const Passing passing_;

  alignas(kApart) std::atomic<std::uint64_t> last_ = 0;
  std::atomic<std::uint64_t> passed_ = 0;
  std::atomic<bool> failing_ = false;

  alignas(kApart) mutable Ranked<Rank::kDeferredFrees, SpinLock> lock_;
  std::deque<Fence> pending_;
  std::vector<CUevent> spare_;
  int querying_threads_ = 0;
};

}  // namespace hbmshim::work
