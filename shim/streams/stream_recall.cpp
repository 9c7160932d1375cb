// How freed memory leaves a StreamCache: for the Commons, the pool, or a stream that waits for its fence.
#include "shim/streams/stream_cache.h"

namespace hbmshim::streams {

void StreamCache::recall() {
  const std::lock_guard mutex(mutex_);
  recall_locked(Occasion::kWanted);
}

void StreamCache::recall_by_user() {
  const std::lock_guard mutex(mutex_);
  recall_locked(Occasion::kByUser);
}

// The pages are taken out first, so that the driver's answer covers their frees even if work goes unseen.
void StreamCache::repay_spare_pages(std::uint32_t least) {
  reap();
  const std::lock_guard mutex(mutex_);
  std::unique_lock lock(lock_);
  const std::vector<FenceMap::Run> spare = fenced_.runs_of(arena_.remove_spare_pages(least));
  lock.unlock();
  const bool is_done = !spare.empty() && is_done_locked();
  for (const auto& [range, fences] : spare) {
    if (is_done || fences > fences_.size()) {
      pool_.take_back_loan({range.start / heap::kPageGrains, range.size / heap::kPageGrains});
    } else {
      put_back(range);
    }
  }
}

void StreamCache::put_back(heap::Range range) {
  const std::lock_guard lock(lock_);
  arena_.add(range);
}

void StreamCache::recall_locked(Occasion occasion) {
  std::unique_lock lock(lock_);
  const bool is_done = has_waited_for(last_free_);
  // Live blocks need the fence at the end too: the program may drop them while older work is pending.
  const bool needs_fence =
      needs_fence_ && !is_done &&
      (arena_.free_bytes() > 0 || occasion == Occasion::kClosing || binding_.stream.handle == nullptr);
  const bool is_exact = driver::Submissions::none_since(last_free_) ||
                        (unfenced_ >= binding_.most_unfenced && (is_due_ || is_due_for_thread_));
  const auto exact_bytes = is_exact ? std::optional(freed_last_) : std::nullopt;
  const std::vector<FenceMap::Run> runs = fenced_.runs_of(arena_.remove_free());
  const FenceMap ended = std::exchange(fenced_, {});
  if (needs_fence || is_done) needs_fence_ = false;
  unfenced_ = received_ = freed_last_ = 0;
  lock.unlock();

  const bool has_failed = needs_fence && record_fence(occasion, exact_bytes) != CUDA_SUCCESS;
  if (has_failed) {
    const std::lock_guard again(lock_);
    needs_fence_ = true;
  }
  while (is_done && !fences_.empty()) release_first(fences_);
  std::vector<heap::Range> passed;
  for (const auto& [range, fences] : runs) {
    // Its own fence is the first of those that have come since.
    const std::size_t since = std::max<std::size_t>(1, fences + (needs_fence && !has_failed ? 1 : 0));
    if (has_failed && fences == 0) {
      put_back(range);
    } else {
      (since <= fences_.size() ? fences_[fences_.size() - since].ranges : passed).push_back(range);
    }
  }
  commons_.add(passed);
}

heap::Range StreamCache::take_fenced(StreamCache& holder, std::uint32_t grains, bool may_wait) {
  if (!holder.has_fences()) return {};
  const std::lock_guard mutex(holder.mutex_);
  for (std::deque<Fence>* fences : {&holder.fences_, &holder.inherited_}) {
    const bool is_own = fences == &fences_;
    if (!is_own && !may_wait) break;
    for (Fence& fence : *fences) {
      // Later work in the other stream may itself be waiting for this one.
      if (!is_own && fence.exact_bytes < grains * heap::kGrain) continue;
      const auto waste = [&](heap::Range range) { return range.size - grains; };  // wraps if it is too small
      const auto best = std::ranges::min_element(fence.ranges, {}, waste);
      if (best == fence.ranges.end() || best->size < grains) continue;
      if (!is_own && !follow(holder.context(), fence)) return {};
      const heap::Range taken{best->start, grains};
      *best = {taken.end(), best->size - grains};
      if (best->size == 0) fence.ranges.erase(best);
      return taken;
    }
  }
  return &holder == this && may_wait ? take_joined(grains) : heap::Range{};
}

// The stream may use what is behind any of its own fences, so ranges that touch can serve one block.
heap::Range StreamCache::take_joined(std::uint32_t grains) {
  std::vector<heap::Range*> parts;
  for (Fence& fence : fences_) {
    for (heap::Range& range : fence.ranges) parts.push_back(&range);
  }
  std::ranges::sort(parts, {}, &heap::Range::start);
  for (std::size_t first = 0, last = 0; last < parts.size(); ++last) {
    if (last > 0 && parts[last - 1]->end() != parts[last]->start) first = last;
    const heap::Range taken{parts[first]->start, grains};
    if (parts[last]->end() - taken.start < grains) continue;
    for (; first < last; ++first) parts[first]->size = 0;
    *parts[last] = {taken.end(), parts[last]->end() - taken.end()};
    for (Fence& fence : fences_)
      std::erase_if(fence.ranges, [](heap::Range range) { return range.size == 0; });
    return taken;
  }
  return {};
}

bool StreamCache::follow(work::Context& recorder, const Fence& fence) {
  // It touches no memory, and a context cannot end while a thread is held with its pass.
  const driver::Gate::Exemption exemption;
  const auto alive = recorder.keep_alive();
  if (!alive || driver::cuStreamWaitEvent(binding_.stream.handle, fence.event, 0) != CUDA_SUCCESS)
    return false;
  DefaultStreams::note_work(binding_.stream.handle);
  return true;
}

}  // namespace hbmshim::streams
