// How a StreamCache finds out that its stream is done with freed memory.
#include "shim/base/scope_exit.h"
#include "shim/base/timeouts.h"
#include "shim/driver/scopes.h"
#include "shim/streams/stream_cache.h"

namespace hbmshim::streams {

using driver::Submissions;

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

void StreamCache::fence_if_due(CUstream stream) {
  std::unique_lock lock(lock_);
  const bool is_wanted = lacks_fence();
  const bool must_wait = is_wanted || (stream == binding_.stream.handle && can_name_stream());
  if (!must_wait && !is_due_) return;
  lock.unlock();
  if (is_wanted) reap();
  // cuEventRecord can block behind a kernel that waits for work in another stream.
  const auto mutex = must_wait ? std::unique_lock(mutex_) : std::unique_lock(mutex_, std::try_to_lock);
  if (!mutex) return;
  if (is_wanted) fence_in_place();
  lock.lock();
  set_due(lacks_fence() && binding_.stream.handle != CU_STREAM_PER_THREAD);
}

void StreamCache::fence_in_place() {
  if (fenced_.is_full()) recall_locked(Occasion::kWanted);
  FenceMap fresh = fenced_.is_open() ? FenceMap() : FenceMap(pool_.geometry().address_bytes());
  std::unique_lock lock(lock_);
  if (!lacks_fence()) return;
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

}  // namespace hbmshim::streams
