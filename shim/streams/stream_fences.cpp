// How a StreamCache finds out that its stream is done with freed memory.
#include "shim/base/scope_exit.h"
#include "shim/base/timeouts.h"
#include "shim/driver/scopes.h"
#include "shim/streams/stream_cache.h"

namespace hbmshim::streams {

using driver::Submissions;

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

CUresult StreamCache::put_barrier() {
  const driver::RelaxedCapture relaxed;
  const std::lock_guard mutex(mutex_);
  const Stamp now = Submissions::stamp();
  // The event follows the other streams' work, but cuStreamSynchronize does not until the stream waits for
  // it.
  const auto record_and_wait = [&](CUevent event) {
    HBMSHIM_TRY(driver::cuEventRecord(event, binding_.stream.handle));
    return driver::cuStreamWaitEvent(binding_.stream.handle, event, 0);
  };
  HBMSHIM_TRY(with_event(record_and_wait));
  if (binding_.stream.handle == CU_STREAM_LEGACY) DefaultStreams::note_work(CU_STREAM_LEGACY);
  barrier_ = now;
  return CUDA_SUCCESS;
}

// Leaves the event last among the spare ones.
CUresult StreamCache::with_event(FunctionRef<CUresult(CUevent)> record) {
  if (spare_events_.empty()) {
    const driver::ScopedContext scope(binding_.context->handle());
    HBMSHIM_TRY(scope.status());
    spare_events_.reserve(fences_.size() + inherited_.size() + 1);  // release_first must not throw
    CUevent event = nullptr;
    HBMSHIM_TRY(driver::cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
    spare_events_.push_back(event);
  }
  return record(spare_events_.back());
}

void StreamCache::note_wait(Stamp stamp, std::uint64_t openings) {
  const std::lock_guard lock(lock_);
  if (stamp != 0 && openings == openings_) waited_ = stamp;
}

bool StreamCache::has_waited_for(Stamp stamp) const {
  return binding_.context == nullptr ||
         (stamp <= std::max(waited_.load(), binding_.context->waited()) && Submissions::are_all_seen());
}

// A green context's stream may go with it unseen, and no thread can name another's own stream.
bool StreamCache::can_name_stream() const {
  const Stream& stream = binding_.stream;
  return stream.handle != nullptr && !binding_.is_green &&
         (stream.handle != CU_STREAM_PER_THREAD || stream.thread == thread_number());
}

bool StreamCache::is_done() {
  const std::lock_guard mutex(mutex_);
  return is_done_locked();
}

bool StreamCache::is_done_locked() {
  std::unique_lock lock(lock_);
  const Stamp last_free = last_free_;
  lock.unlock();
  if (has_waited_for(last_free)) return true;
  const auto alive = binding_.context->keep_alive();
  const auto no_capture = captures_.exclude(PassKind::kBrief);
  if (!alive || !no_capture || !can_name_stream()) return false;
  const driver::ScopedContext scope(binding_.context->handle());
  const Stamp now = driver::Gate::stamp_for_wait();
  if (scope.status() != CUDA_SUCCESS || driver::cuStreamQuery(binding_.stream.handle) != CUDA_SUCCESS)
    return false;
  note_wait(now, openings_);
  return true;
}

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

void StreamCache::fence_if_due() {
  {
    const std::lock_guard lock(lock_);
    if (unfenced_ < binding_.most_unfenced || !can_name_stream()) return;
  }
  reap();
  const std::lock_guard mutex(mutex_);
  if (fenced_.is_full()) recall_locked(Occasion::kWanted);
  FenceMap fresh = fenced_.is_open() ? FenceMap() : FenceMap(pool_.geometry().address_bytes());
  std::unique_lock lock(lock_);
  if (!needs_fence_ || unfenced_ < binding_.most_unfenced || !can_name_stream()) return;
  if (fresh.is_open()) std::swap(fenced_, fresh);
  fenced_.note_fence();
  needs_fence_ = false;
  const std::uint64_t exact_bytes = std::exchange(freed_last_, 0);
  unfenced_ = 0;
  lock.unlock();

  ScopeExit undo([&] {
    lock.lock();
    fresh = std::exchange(fenced_, {});
    needs_fence_ = true;
  });
  if (record_fence(Occasion::kWanted, exact_bytes) == CUDA_SUCCESS) undo.cancel();
}

void StreamCache::recall_locked(Occasion occasion) {
  std::unique_lock lock(lock_);
  const bool is_done = has_waited_for(last_free_);
  // Live blocks need the fence at the end too: the program may drop them while older work is pending.
  const bool needs_fence =
      needs_fence_ && !is_done &&
      (arena_.free_bytes() > 0 || occasion == Occasion::kClosing || binding_.stream.handle == nullptr);
  const bool is_exact =
      Submissions::none_since(last_free_) || (unfenced_ >= binding_.most_unfenced && is_any_due());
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

// `exact_bytes` is there if nothing has been submitted since the last free.
CUresult StreamCache::record_fence(Occasion occasion, std::optional<std::uint64_t> exact_bytes) {
  CUstream stream = binding_.stream.handle;
  // A late event in the legacy stream would put later work of blocking streams behind that of the others.
  const bool is_in_stream =
      can_name_stream() && (stream != CU_STREAM_LEGACY || exact_bytes || !DefaultStreams::has_blocking());
  const auto alive = binding_.context->keep_alive();
  const auto no_capture = captures_.exclude(PassKind::kBrief);
  if (!alive) return CUDA_ERROR_CONTEXT_IS_DESTROYED;
  const bool is_user = occasion == Occasion::kByUser || occasion == Occasion::kClosing;
  if (!no_capture && (!is_user || !is_in_stream || captures_.includes(stream)))
    return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;

  const driver::RelaxedCapture relaxed;
  const driver::ScopedContext scope(binding_.context->handle());
  HBMSHIM_TRY(scope.status());
  HBMSHIM_TRY(with_event([&](CUevent event) {
    return is_in_stream ? driver::cuEventRecord(event, stream)
                        : driver::cuCtxRecordEvent(binding_.context->handle(), event);
  }));
  Fence& fence = fences_.emplace_back(spare_events_.back());
  spare_events_.pop_back();
  fence.since = work::DeferredFrees::now();
  fence.time = Clock::now();
  fence.exact_bytes = is_in_stream ? exact_bytes.value_or(0) : 0;
  has_fences_ = true;
  return CUDA_SUCCESS;
}

void StreamCache::release_first(std::deque<Fence>& fences) {
  commons_.add(fences.front().ranges);
  spare_events_.push_back(fences.front().event);
  fences.pop_front();
  has_fences_ = !fences_.empty() || !inherited_.empty();
}

bool StreamCache::has_passed(Fence& fence) {
  const CUresult result = driver::cuEventQuery(fence.event);
  fence.has_failed = result != CUDA_SUCCESS && result != CUDA_ERROR_NOT_READY;
  return result == CUDA_SUCCESS;
}

// It asks about only a few that are pending, however far the GPU is behind.
void StreamCache::reap() {
  if (!has_fences()) return;
  const std::unique_lock mutex(mutex_, std::try_to_lock);
  if (!mutex || !has_fences()) return;
  const auto alive = binding_.context->keep_alive();
  if (!alive) return;
  const driver::RelaxedCapture relaxed;
  while (!fences_.empty() && has_passed(fences_.front())) release_first(fences_);
  // The first may be of the whole context, and wait for another stream.
  if (fences_.size() > 1 && has_passed(fences_.back())) {
    while (!fences_.empty()) release_first(fences_);
  }
  while (!inherited_.empty() && has_passed(inherited_.front())) release_first(inherited_);
  if (inherited_.size() > 1) {
    inherited_.push_back(std::move(inherited_.front()));
    inherited_.pop_front();
  }
}

std::size_t StreamCache::waiting(Clock::time_point after, work::Moment before) {
  if (!has_fences()) return 0;
  const auto counts = [&](const Fence& fence) {
    return fence.time > after && fence.since < before && !fence.has_failed && !fence.ranges.empty();
  };
  const std::lock_guard mutex(mutex_);
  return std::ranges::count_if(fences_, counts) + std::ranges::count_if(inherited_, counts);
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
  const auto alive = recorder.keep_alive();
  if (!alive || driver::cuStreamWaitEvent(binding_.stream.handle, fence.event, 0) != CUDA_SUCCESS)
    return false;
  DefaultStreams::note_work(binding_.stream.handle);
  return true;
}

}  // namespace hbmshim::streams
