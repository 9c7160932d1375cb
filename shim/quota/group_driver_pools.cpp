// What GroupQuota does about stream-ordered and graph memory, which the driver grows by itself.
#include "shim/base/timeouts.h"
#include "shim/driver/scopes.h"
#include "shim/quota/group_quota.h"

namespace hbmshim::quota {
namespace {

// Only cuStreamSynchronize lets the driver release what a stream has freed, but it has no timeout.
void drain_briefly(CUstream stream) {
  if (poll_until(timeouts::kUndoneStream,
                 [&] { return driver::cuStreamQuery(stream) != CUDA_ERROR_NOT_READY; }))
    driver::cuStreamSynchronize(stream);
}

}  // namespace

// A request that the pool's spare bytes cover claims nothing and leaves the ledger alone. The pool may grow
// all the same, when those are in pieces or still busy, so what counts is its figure afterwards.
Status GroupQuota::allocate_async(const AsyncAllocation& request, Call call, IdleChunks& idle) {
  const auto turn = account_.has_limit() ? driver_pools_.take_turn() : DriverPools::Turn();
  HBMSHIM_TRY(check_earlier_undos(request.bytes, idle));
  const DriverPools::Pending pending(driver_pools_, request.bytes);
  const auto before = DriverPools::of_pool(request.pool).value_or(DriverPools::Figures{});
  const std::uint64_t missing = saturating_sub(request.bytes, pending.spare_in(before));
  const std::uint64_t estimate = missing <= card_.bytes ? round_up(missing, DriverPools::kStep) : missing;
  if (estimate > 0) {
    HBMSHIM_TRY(request.may_grow_by(estimate));
    Charge charge = claim(estimate);
    HBMSHIM_TRY(charge.status());
    HBMSHIM_TRY(call());
    charge_driver_pools(charge);
  } else {
    HBMSHIM_TRY(call());
  }
  const auto after = DriverPools::of_pool(request.pool);
  if (after && after->reserved <= before.reserved + estimate && !driver_pools_.has_unsettled_undo())
    return CUDA_SUCCESS;
  const auto undo = [&] {
    const driver::RelaxedCapture relaxed;
    driver::cuMemFreeAsync(*request.address, request.stream);
    drain_briefly(request.stream);
    driver::cuMemPoolTrimTo(request.pool, 0);
  };
  return keep_or_undo_growth(request.bytes, undo, idle);
}

// What a destroyed pool still holds for its live allocations is then measured as overhead.
Status GroupQuota::destroy_pool(CUmemoryPool pool, Call call) {
  return measured([&] {
    Charge charge(&account_);
    driver_pools_.forget(pool);
    const Status status = call();
    if (status != CUDA_SUCCESS) driver_pools_.watch(pool);
    charge_driver_pools(charge);
    return status;
  });
}

Status GroupQuota::admit_graph(const driver::GraphNeed& need, Undo undo, IdleChunks& idle) {
  if (need.total == 0) return CUDA_SUCCESS;
  driver_pools_.watch_graphs();
  if (!has_uncharged_growth()) return CUDA_SUCCESS;
  const auto undo_and_trim = [&] {
    undo();
    driver_pools_.trim();
  };
  return keep_or_undo_growth(need.total, undo_and_trim, idle);
}

Status GroupQuota::launch_graph(CUgraphExec executable, CUstream stream, const driver::GraphNeed& need,
                                Call call, IdleChunks& idle) {
  {
    const auto kept = driver_pools_.keep_graph_memory();
    // Uploaded memory looks spare until the graph runs.
    const DriverPools::Pending pending(driver_pools_, need.total);
    HBMSHIM_TRY(upload_graph(executable, stream, need, pending, idle));
    HBMSHIM_TRY(call());
  }
  if (has_uncharged_growth()) {
    refresh();
    relieve_overdraft(idle);
  }
  return CUDA_SUCCESS;
}

// cuGraphLaunch cannot be undone. cuGraphUpload maps the same memory and runs nothing, so it goes first.
Status GroupQuota::upload_graph(CUgraphExec executable, CUstream stream, const driver::GraphNeed& need,
                                const DriverPools::Pending& request, IdleChunks& idle) {
  HBMSHIM_TRY(check_earlier_undos(need.total, idle));
  const auto before = DriverPools::of_graphs(card_.ordinal).value_or(DriverPools::Figures{});
  // A graph that has run most likely has its memory still, which the driver does not tell. For another, all
  // that its nodes cover is claimed where that can be had. Else it may still fit, by reusing what it frees.
  std::uint64_t bytes = 0;
  if (!need.reserved_when_mapped) {
    const std::uint64_t spare = request.spare_in(before);
    bytes = round_up(saturating_sub(need.total, spare), DriverPools::kStep);
    if (bytes > idle.room_after_giving_back()) bytes = saturating_sub(need.largest, spare);
  }
  {
    Charge charge = claim(bytes);
    HBMSHIM_TRY(charge.status());
    // Any other error is the launch's to report.
    if (driver::cuGraphUpload(executable, stream) == CUDA_ERROR_OUT_OF_MEMORY)
      return CUDA_ERROR_OUT_OF_MEMORY;
    charge_driver_pools(charge);
  }
  const auto after = DriverPools::of_graphs(card_.ordinal);
  if (after && after->reserved <= before.reserved + bytes && !driver_pools_.has_unsettled_undo())
    return CUDA_SUCCESS;
  const auto undo = [&] {
    const driver::RelaxedCapture relaxed;
    drain_briefly(stream);
    driver::cuDeviceGraphMemTrim(card_.ordinal);
  };
  return keep_or_undo_growth(need.total, undo, idle);
}

void GroupQuota::charge_driver_pools(Charge& charge) {
  const std::lock_guard lock(refresh_mutex_);
  if (const auto reserved = driver_pools_.reserved()) charge.set(Category::kDriverPools, *reserved);
}

bool GroupQuota::has_uncharged_growth() const {
  const auto reserved = driver_pools_.reserved();
  return !reserved || *reserved > account_.held(Category::kDriverPools);
}

Status GroupQuota::keep_or_undo_growth(std::uint64_t bytes, Undo undo, IdleChunks& idle) {
  std::uint64_t undos = driver_pools_.undos();
  refresh();
  const auto noted_undo = [&] {
    driver_pools_.note_undo();
    ++undos;
    undo();
  };
  const Status status = keep_or_undo(bytes, noted_undo, idle);
  if (allowance().overdraft == 0) driver_pools_.settle(undos);
  return status;
}

// Refuses while memory that was undone, and is not trimmed yet, keeps the group over its limit.
Status GroupQuota::check_earlier_undos(std::uint64_t bytes, IdleChunks& idle) {
  if (bytes == 0 || !driver_pools_.has_unsettled_undo()) return CUDA_SUCCESS;
  return keep_or_undo_growth(
      bytes, [] {}, idle);
}

}  // namespace hbmshim::quota
