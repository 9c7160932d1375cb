// A StreamCache's stream and its blocks. stream_fences.cpp and stream_recall.cpp have how its memory leaves.
#include "shim/streams/stream_cache.h"

namespace hbmshim::streams {

bool StreamCache::open(const Binding& binding) {
  const std::lock_guard mutex(mutex_);
  const std::lock_guard lock(lock_);
  // The program may drop a live block, which then has to wait for the last fence.
  const bool is_unused =
      binding_.stream.handle == nullptr && !needs_fence_ && (fences_.empty() || arena_.live() == 0);
  if (!is_unused || (binding_.context != nullptr && binding_.context != binding.context)) return false;
  for (; !fences_.empty(); fences_.pop_front()) inherited_.push_back(std::move(fences_.front()));
  binding_ = binding;
  other_work_ = binding.stream.handle == CU_STREAM_LEGACY ? &DefaultStreams::blocking_work()
                : binding.is_blocking                     ? &DefaultStreams::legacy_work()
                                                          : &DefaultStreams::context_waits();
  barrier_ = 1;
  arena_.pack_tightly_from(binding.tight_from);
  waited_ = last_free_ = 0;
  ++openings_;
  return true;
}

void StreamCache::close() {
  const std::lock_guard mutex(mutex_);
  recall_locked(Occasion::kClosing);
  const std::lock_guard lock(lock_);
  binding_.stream = {};
}

void StreamCache::context_ended(const work::Context& ended) {
  const std::lock_guard mutex(mutex_);
  if (binding_.context != &ended) return;
  {
    const std::lock_guard lock(lock_);
    binding_ = {};
    needs_fence_ = false;
    unwaited_ = 0;
  }
  while (!fences_.empty()) release_first(fences_);
  while (!inherited_.empty()) release_first(inherited_);
  spare_events_.clear();  // they have gone with the context
  recall_locked(Occasion::kWanted);
}

CUdeviceptr StreamCache::allocate_in(heap::Range range, bool is_pending, std::uint64_t bytes,
                                     MemPool& owner) {
  const Stamp now = is_pending ? driver::Submissions::stamp() : 0;
  const std::lock_guard lock(lock_);
  arena_.add(range);
  if (is_pending) note_use(now, range, 0);
  return allocate_locked(bytes, owner);
}

StreamCache::Freed StreamCache::free_from(StreamCache& holder, CUdeviceptr address) {
  std::unique_lock holders_lock(holder.lock_);
  const heap::Span* span = holder.take(address);
  if (span == nullptr) return {};
  const Freed freed{&mem_pool_of(span->owner), span->bytes};
  const heap::Range range = holder.arena_.remove_freed();
  holders_lock.unlock();

  const Stamp now = driver::Submissions::stamp();
  const std::lock_guard lock(lock_);
  arena_.add(range);
  note_free(now, range);
  if (&holder != this) received_ += range.size * heap::kGrain;
  return freed;
}

StreamCache::Freed StreamCache::drop(CUdeviceptr address) {
  const std::lock_guard lock(lock_);
  const heap::Span* span = take(address);
  return span != nullptr ? Freed{&mem_pool_of(span->owner), span->bytes} : Freed{};
}

void StreamCache::note_own_work(CUdeviceptr address, std::uint64_t bytes) {
  const Stamp now = driver::Submissions::stamp();
  const std::lock_guard lock(lock_);
  note_use(now, {heap::grains_in(address - base_), heap::grains_in(bytes)}, 0);
}

std::optional<heap::Block> StreamCache::find(CUdeviceptr address) {
  const std::lock_guard lock(lock_);
  return arena_.find(address - base_);
}

bool StreamCache::set_pin(CUdeviceptr address, heap::Pin pin, bool on) {
  const driver::Gate::Ticket ticket;  // a split either sees the pin, or is over before it
  const std::lock_guard lock(lock_);
  const auto block = arena_.set_pin(address - base_, pin, on);
  if (block) pool_.set_pins_of_loan(*block, pin, on);
  return block.has_value();
}

bool StreamCache::is_closed() {
  const std::lock_guard lock(lock_);
  return binding_.stream.handle == nullptr;
}

bool StreamCache::is_of(const work::Context& context) {
  const std::lock_guard lock(lock_);
  return binding_.context == &context;
}

bool StreamCache::forget_unwaited() {
  const std::lock_guard lock(lock_);
  return std::exchange(unwaited_, 0) > 0;
}

StreamCache::Figures StreamCache::figures() {
  const std::lock_guard lock(lock_);
  received_ = std::min(received_, arena_.free_bytes());
  return {arena_.live(), arena_.free_bytes(), arena_.allocations(), unwaited_, received_};
}

bool StreamCache::has_rested() {
  const std::uint64_t allocations = figures().allocations;
  return allocations_at_rest_.exchange(allocations) == allocations;
}

}  // namespace hbmshim::streams
