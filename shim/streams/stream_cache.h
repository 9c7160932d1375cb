// The blocks that one stream has allocated, and the free memory that only this stream may use yet.
#pragma once

#include <deque>

#include "shim/driver/api.h"
#include "shim/streams/commons.h"
#include "shim/streams/default_streams.h"
#include "shim/streams/fence_map.h"
#include "shim/streams/mem_pool.h"
#include "shim/work/context.h"

namespace hbmshim::streams {

// A stream as the library must name it, since the handles of the default streams depend on the caller.
struct Stream {
  CUstream handle = nullptr;    // never 0 for a stream
  CUcontext context = nullptr;  // the current one, for a default stream
  std::size_t thread = 0;       // its thread_number(), for the per-thread stream

  static bool is_default(CUstream handle) {
    return handle == CU_STREAM_LEGACY || handle == CU_STREAM_PER_THREAD;
  }
  static Stream of(CUstream handle) {
    Stream stream{handle};
    if (is_default(handle)) driver::cuCtxGetCurrent(&stream.context);
    if (handle == CU_STREAM_PER_THREAD) stream.thread = thread_number();
    return stream;
  }
  auto operator<=>(const Stream&) const = default;
};

// A free puts nothing in the stream. Memory leaves the cache by a *recall*: at once if the stream is known to
// be done with it, and else behind a fence, an event that is recorded only then.
//
// A cache outlives its stream, and is then opened for another. Thread-safe.
class StreamCache {
 public:
  using Stamp = driver::Submissions::Stamp;

  struct Binding {
    Stream stream;
    work::Context* context = nullptr;
    bool is_blocking = false;
    bool is_green = false;
    // A fence that comes after later work waits for that too, and a kernel may spin. So once this much has
    // been freed, the fence comes before the next submission.
    std::uint64_t most_unfenced = 0;
    std::uint64_t tight_from = 0;  // see Arena::pack_tightly_from
  };

  StreamCache(pool::Pool& pool, Commons& commons, work::Captures& captures, std::uint64_t first_id)
      : base_(pool.backing().base()), arena_(first_id), pool_(pool), commons_(commons), captures_(captures) {}

  // False if it is still in use, or has events of another context. One thread at a time.
  bool open(const Binding& binding);
  // The stream is about to go. The blocks stay.
  void close();
  void context_ended(const work::Context& ended);
  bool is_closed();
  bool is_of(const work::Context& context);
  // Only while it is open.
  work::Context& context() const { return *binding_.context; }

  // A block from the cache, or 0.
  CUdeviceptr allocate(std::uint64_t bytes, MemPool& owner) {
    const std::lock_guard lock(lock_);
    return allocate_locked(bytes, owner);
  }
  // The same from `range`, which the cache keeps. It `is_pending` if earlier work in the stream may use it.
  CUdeviceptr allocate_in(heap::Range range, bool is_pending, std::uint64_t bytes, MemPool& owner);

  // Whether a free must first be ordered by put_barrier(): see DefaultStreams.
  bool needs_barrier() const {
    return *other_work_ >= barrier_.load(std::memory_order_relaxed) ||
           (binding_.is_blocking && !driver::Submissions::are_all_seen());
  }
  CUresult put_barrier();

  struct Freed {
    MemPool* owner = nullptr;  // null: there is no such block here
    std::uint64_t bytes = 0;
  };
  // cuMemFreeAsync on this stream, of a block that it has allocated.
  Freed free(CUdeviceptr address) {
    const Stamp now = driver::Submissions::stamp();
    const std::lock_guard lock(lock_);
    const heap::Span* span = take(address);
    if (span == nullptr) return {};
    note_free(now, {span->start, span->size});
    return {&mem_pool_of(span->owner), span->bytes};
  }
  // The same for a block of another cache.
  Freed free_from(StreamCache& holder, CUdeviceptr address);
  // cuMemFree. The program is done with the block, but this stream's work on its last use may be pending.
  Freed drop(CUdeviceptr address);

  // The library has put work on a live block in the stream.
  void note_own_work(CUdeviceptr address, std::uint64_t bytes);

  std::optional<heap::Block> find(CUdeviceptr address);
  bool set_pin(CUdeviceptr address, heap::Pin pin, bool on);

  // Takes memory from behind a fence of `holder`, which may be this cache. For another stream's, this stream
  // has to wait on the GPU. Empty if none fits.
  heap::Range take_fenced(StreamCache& holder, std::uint32_t grains, bool may_wait);

  // Both were read before a wait for the stream that has succeeded. Meanwhile another thread may have
  // destroyed the stream, and opened the cache again.
  std::uint64_t openings() const { return openings_; }
  void note_wait(Stamp stamp, std::uint64_t openings);
  // Whether the stream is done with all that it has freed. It may ask the driver.
  bool is_done();
  // The program has waited for the stream. Returns whether that has covered any free.
  bool forget_unwaited();

  void recall();
  // The same by a thread that is using the stream, which can record a fence beside another's capture.
  void recall_by_user();
  // Reaps, and gives the pool those of Arena::remove_spare_pages, as far as the stream is done with them.
  void repay_spare_pages(std::uint32_t least);
  // A fence before a submission to `stream`, if too much is unfenced. The memory stays, since it packs best
  // in one piece. If that is this cache's stream, it also waits for a fence that another thread is recording.
  void fence_if_due(CUstream stream);
  static bool is_any_due() { return due_caches_.load(std::memory_order_relaxed) > 0 || is_due_for_thread_; }
  static void forget_due_for_thread() { is_due_for_thread_ = false; }
  // Moves what is behind fences that have passed to the Commons.
  void reap();
  // The fences with memory behind them that came between these two, and have not failed.
  std::size_t waiting(Clock::time_point after, work::Moment before);

  struct Figures {
    std::uint64_t live = 0;
    std::uint64_t free = 0;
    std::uint64_t allocations = 0;
    std::uint64_t unwaited = 0;  // of the free bytes: freed since the program last waited for the stream
    std::uint64_t received = 0;  // of the free bytes: from other streams' blocks
  };
  Figures figures();
  bool has_fences() const { return has_fences_.load(std::memory_order_relaxed); }
  // Whether it has allocated nothing since the last call.
  bool has_rested();

 private:
  struct Fence {
    CUevent event = nullptr;
    std::vector<heap::Range> ranges;
    work::Moment since{};
    Clock::time_point time;
    // So much was freed after all the work that it waits for. For more, the driver would wait for less.
    std::uint64_t exact_bytes = 0;
    bool has_failed = false;
  };
  enum class Occasion : std::uint8_t { kWanted, kByUser, kClosing };

  // The spin lock is held for these.
  CUdeviceptr allocate_locked(std::uint64_t bytes, MemPool& owner) {
    const heap::Span* span = arena_.allocate(bytes, &owner);
    if (span == nullptr) return 0;
    // Once there is fenced memory in the cache, the block may be of that.
    if (!fenced_.is_open()) unfenced_ = saturating_sub(unfenced_, span->size * heap::kGrain);
    unwaited_ = saturating_sub(unwaited_, span->size * heap::kGrain);
    freed_last_ = saturating_sub(freed_last_, span->size * heap::kGrain);
    return base_ + span->start * heap::kGrain;
  }
  const heap::Span* take(CUdeviceptr address) {
    const heap::Span* span = arena_.free(address - base_);
    if (span != nullptr && span->pins != 0) [[unlikely]]
      pool_.set_pins_of_loan(heap::Arena::describe(*span), span->pins, false);
    return span;
  }
  void note_free(Stamp now, heap::Range range) { note_use(now, range, range.size * heap::kGrain); }
  // Work up to `now` may use the range, of which the program has freed so many bytes.
  void note_use(Stamp now, heap::Range range, std::uint64_t freed) {
    freed_last_ = freed + (now > last_free_ ? 0 : freed_last_);
    last_free_ = std::max(last_free_, now);
    needs_fence_ = true;
    unwaited_ += freed;
    unfenced_ += fenced_.is_open() ? fenced_.note_free(range) : freed;
    if (unfenced_ < binding_.most_unfenced) return;
    if (binding_.stream.handle == CU_STREAM_PER_THREAD) {
      is_due_for_thread_ = true;
    } else {
      set_due(true);
    }
  }
  void set_due(bool is_due) {
    if (std::exchange(is_due_, is_due) != is_due) due_caches_ += is_due ? 1 : -1;
  }
  bool lacks_fence() const {
    return needs_fence_ && unfenced_ >= binding_.most_unfenced && can_name_stream();
  }

  // The mutex is held for the rest.
  bool has_waited_for(Stamp stamp) const;
  bool can_name_stream() const;
  bool is_done_locked();
  void recall_locked(Occasion occasion);
  void fence_in_place();
  void put_back(heap::Range range);
  CUresult record_fence(Occasion occasion, std::optional<std::uint64_t> exact_bytes);
  CUresult with_event(FunctionRef<CUresult(CUevent)> record);
  void release_first(std::deque<Fence>& fences);
  heap::Range take_joined(std::uint32_t grains);
  bool follow(work::Context& recorder, const Fence& fence);
  static bool has_passed(Fence& fence);

  alignas(kApart) static inline constinit std::atomic<int> due_caches_ = 0;
  [[gnu::tls_model("initial-exec")]] static inline constinit thread_local bool is_due_for_thread_ = false;

  // What a hit needs comes first. The binding changes under both locks, while the program has no such stream.
  alignas(kApart) Ranked<Rank::kArena, SpinLock> lock_;  // for everything from last_free_ to arena_
  const CUdeviceptr base_;
  Binding binding_;
  const DefaultStreams::Clock* other_work_ = &DefaultStreams::context_waits();
  std::atomic<Stamp> barrier_ = 1;
  Stamp last_free_ = 0;
  std::uint64_t freed_last_ = 0;  // at that stamp
  bool needs_fence_ = false;      // a free has come since the last fence
  bool is_due_ = false;           // until the fence is in the stream, so that no submission overtakes it
  std::uint64_t unfenced_ = 0;
  std::uint64_t unwaited_ = 0;
  std::uint64_t received_ = 0;
  FenceMap fenced_;  // open from a fence_if_due until the next recall, which is while only it records fences
  heap::Arena arena_;

  pool::Pool& pool_;
  Commons& commons_;
  work::Captures& captures_;
  std::atomic<Stamp> waited_ = 0;
  std::atomic<std::uint64_t> openings_ = 0;
  std::atomic<bool> has_fences_ = false;
  std::atomic<std::uint64_t> allocations_at_rest_ = 0;

  Ranked<Rank::kStreamCache> mutex_;  // for the rest. While it is held, the stream is not destroyed.
  std::deque<Fence> fences_;          // each covers those before it
  std::deque<Fence> inherited_;       // from the streams that it was open for before, in no order
  std::vector<CUevent> spare_events_;
};

}  // namespace hbmshim::streams
