#include "shim/work/fence_timeline.h"

#include <algorithm>

#include "shim/driver/clean_up.h"

namespace hbmshim::work {
namespace {

// More than one, so that a run of frees drains the queue; few, so that no single free pays for a backlog.
constexpr std::size_t kQueriesPerAdd = 2;
constexpr std::size_t kQueriesAtOnce = 64;
constexpr std::size_t kMostSpareEvents = 4096;

}  // namespace

// Flattened, as every ordered free comes through here.
[[gnu::flatten]] CUresult FenceTimeline::add(RecordEvent record, const HeldBlock& held) {
  std::array<Query, kQueriesPerAdd> space{};
  CUevent event = nullptr;
  std::unique_lock lock(lock_);
  const std::span<Query> queries = begin_queries(0, space);
  const std::uint64_t follows = last();
  if (!spare_.empty()) {
    event = spare_.back();
    spare_.pop_back();
  }
  lock.unlock();

  // In order, one cuEventQuery can answer for two fences, so a single one is left for later.
  auto& [first, second] = space;
  const bool has_both = queries.size() == space.size();
  if (passing_ == Passing::kInOrder && has_both && second.follows >= first.number) {
    first.has_passed = ask(second);
  } else if (has_both || (passing_ == Passing::kAnyOrder && !queries.empty())) {
    if (ask(first) && has_both) ask(second);
  }
  CUresult result = event != nullptr ? CUDA_SUCCESS : driver::cuEventCreate(&event, CU_EVENT_DISABLE_TIMING);
  const bool has_event = result == CUDA_SUCCESS;
  if (has_event) result = record(event);

  lock.lock();
  finish_queries(queries);
  if (result == CUDA_SUCCESS) {
    pending_.push_back({last() + 1, event, follows, held});
    last_.store(last() + 1, std::memory_order_release);
  } else if (has_event) {
    spare_.push_back(event);
  }
  return result;
}

void FenceTimeline::poll() {
  std::array<Query, kQueriesAtOnce> space{};
  // Not those that are added meanwhile, or a busy thread could keep this one here for good.
  for (std::uint64_t after = 0, end = last(); after < end;) {
    std::unique_lock lock(lock_);
    const std::span<Query> queries = begin_queries(after, space);
    lock.unlock();
    const auto is_worth_going_on = [&](Query& query) { return ask(query) || passing_ == Passing::kAnyOrder; };
    const bool goes_on = !queries.empty() && std::ranges::all_of(queries, is_worth_going_on);
    lock.lock();
    finish_queries(queries);
    after = goes_on ? queries.back().number : end;
  }
  destroy_surplus_events();
}

std::span<FenceTimeline::Query> FenceTimeline::begin_queries(std::uint64_t after, std::span<Query> space) {
  ++querying_threads_;
  std::size_t count = 0;
  auto fence = after == 0 ? pending_.begin() : std::ranges::upper_bound(pending_, after, {}, &Fence::number);
  for (; fence != pending_.end() && count < space.size(); ++fence)
    space[count++] = {fence->number, fence->event, fence->follows};
  return space.first(count);
}

bool FenceTimeline::ask(Query& query) {
  const CUresult result = driver::cuEventQuery(query.event);
  failing_.store(result != CUDA_SUCCESS && result != CUDA_ERROR_NOT_READY, std::memory_order_relaxed);
  query.has_passed = result == CUDA_SUCCESS;
  return query.has_passed;
}

void FenceTimeline::finish_queries(std::span<const Query> queries) {
  --querying_threads_;
  for (const Query& query : queries) {
    if (!query.has_passed || pending_.empty()) continue;
    const bool is_first = pending_.front().number == query.number;
    const auto fence =
        is_first ? pending_.begin() : std::ranges::lower_bound(pending_, query.number, {}, &Fence::number);
    if (fence == pending_.end() || fence->number != query.number) continue;
    spare_.push_back(fence->event);
    if (fence->held.pool != nullptr) fence->held.pool->release(fence->held.block);
    is_first ? pending_.pop_front() : (void)pending_.erase(fence);
  }
  passed_.store(pending_.empty() ? last() : pending_.front().number - 1, std::memory_order_release);
}

void FenceTimeline::destroy_surplus_events() {
  std::unique_lock lock(lock_);
  // Another thread's Query may name an event that is spare by now.
  if (spare_.size() <= kMostSpareEvents || querying_threads_ > 0) return;
  const std::vector<CUevent> surplus(spare_.begin() + kMostSpareEvents, spare_.end());
  spare_.resize(kMostSpareEvents);
  lock.unlock();
  for (CUevent event : surplus) driver::logged(driver::cuEventDestroy_v2, event);
}

std::size_t FenceTimeline::blocks_held_before(Moment moment) const {
  const std::lock_guard lock(lock_);
  return std::ranges::count_if(pending_, [&](const Fence& fence) { return fence.held.since < moment; });
}

void FenceTimeline::abandon() {
  const std::lock_guard lock(lock_);
  pending_.clear();
  spare_ = std::vector<CUevent>();
}

}  // namespace hbmshim::work
