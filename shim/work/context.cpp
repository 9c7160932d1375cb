#include "shim/work/context.h"

#include <algorithm>

#include "shim/base/timeouts.h"
#include "shim/driver/scopes.h"
#include "shim/work/ordering.h"

namespace hbmshim::work {

CUresult Context::unless_ended(FunctionRef<CUresult()> wait) {
  CUresult result = CUDA_SUCCESS;
  poll_until(timeouts::kBriefPassBeforeContextEnds, [&] {
    const auto pass = keep_alive(PassKind::kWaitsForGpu);
    if (pass) result = wait();
    return pass || ended_;
  });
  return result;
}

void Context::begin_closing() {
  alive_.close();
  alive_.drain(timeouts::kBriefPassBeforeContextEnds);
  alive_.drain(timeouts::kWaitingPass, PassKind::kWaitsForGpu);
}

// No two allocations of a process ever have the same CU_POINTER_ATTRIBUTE_BUFFER_ID.
bool Context::witness_lives() const {
  CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_BUFFER_ID;
  std::uint64_t id = 0;
  void* value = &id;
  // cuPointerGetAttribute fails for an address that is gone, but also for other reasons. The plural form
  // answers 0 for such an address, and so tells the two apart.
  return (driver::cuPointerGetAttribute(value, attribute, witness_) == CUDA_SUCCESS ||
          driver::cuPointerGetAttributes(1, &attribute, &value, witness_) == CUDA_SUCCESS) &&
         id == witness_id_;
}

bool Context::finish_closing() {
  if (witness_lives()) {
    alive_.open();
    return false;
  }
  ended_ = true;
  deferred_frees_.abandon();
  return true;
}

void Context::add_peer_user(Context& user, Reach reach) {
  const std::lock_guard lock(mutex_);
  for (PeerUser& known : peer_users_) {
    if (known.context != &user) continue;
    known.reach = std::max(known.reach, reach);
    known.has_enabled_access |= reach == Reach::kAllWork;
    return;
  }
  peer_users_.push_back({&user, reach, reach == Reach::kAllWork});
  has_peer_users_ = true;
}

void Context::narrow_peer_user(const Context& user) {
  const std::lock_guard lock(mutex_);
  for (PeerUser& known : peer_users_) {
    if (known.context == &user && known.reach == Reach::kAllWork) known.reach = Reach::kTransfers;
  }
}

void Context::remove_peer_user(const Context& user) {
  const std::lock_guard lock(mutex_);
  std::erase_if(peer_users_, [&](const PeerUser& known) { return known.context == &user; });
  has_peer_users_ = !peer_users_.empty();
}

std::vector<Context::PeerUser> Context::peer_users() const {
  const std::lock_guard lock(mutex_);
  return peer_users_;
}

CUresult Context::note_transfer(CUstream stream) {
  CUcontext stream_context = nullptr;  // may be a green one
  HBMSHIM_TRY(driver::cuStreamGetCtx(stream, &stream_context));
  return make_wait(transfer_stream_, stream_context,
                   [&](CUevent event) { return driver::cuEventRecord(event, stream); });
}

CUresult Context::synchronize() {
  if (driver::Submissions::none_since(waited())) return CUDA_SUCCESS;
  return wait_.wait([&] {
    const driver::ScopedContext scope(handle_);
    HBMSHIM_TRY(scope.status());
    const auto stamp = driver::Gate::stamp_for_wait();
    HBMSHIM_TRY(driver::cuCtxSynchronize());
    note_wait(stamp);
    return CUDA_SUCCESS;
  });
}

CUresult Context::release_after_all_work(pool::Pool& pool, const heap::Block& block) {
  if (has_peer_users_) {
    HBMSHIM_TRY(for_each_peer_user([&](Context& user, Reach reach) {
      return make_wait(free_stream_, user.handle_, [&](CUevent event) { return user.record(reach, event); });
    }));
  }
  const driver::ScopedContext scope(handle_);
  HBMSHIM_TRY(scope.status());
  const auto record_all_work = [&](CUevent event) { return record(Reach::kAllWork, event); };
  driver::Submissions::Stamp done = 0;
  HBMSHIM_TRY(deferred_frees_.hold_for_context(pool, block, record_all_work, done));
  if (done != 0) note_wait(done);
  return CUDA_SUCCESS;
}

CUresult Context::release_after_stream(pool::Pool& pool, const heap::Block& block, CUstream stream) {
  const auto record_on_stream = [&](CUevent event) { return driver::cuEventRecord(event, stream); };
  CUcontext stream_context = nullptr;
  HBMSHIM_TRY(driver::cuStreamGetCtx(stream, &stream_context));
  if (stream_context != handle_) {
    HBMSHIM_TRY(make_wait(free_stream_, stream_context, record_on_stream));
    HBMSHIM_TRY(own_stream(free_stream_, stream));
  }
  const driver::ScopedContext scope(handle_);
  HBMSHIM_TRY(scope.status());
  return deferred_frees_.hold_for_stream(pool, block, record_on_stream);
}

CUresult Context::free_dummy(FunctionRef<CUresult(CUdeviceptr)> free) {
  std::unique_lock lock(mutex_);
  CUdeviceptr dummy = std::exchange(unused_dummy_, 0);
  lock.unlock();
  if (dummy == 0) {
    const driver::RelaxedCapture relaxed;
    const driver::ScopedContext scope(handle_);
    HBMSHIM_TRY(scope.status());
    HBMSHIM_TRY(driver::cuMemAlloc_v2(&dummy, 1));
  }
  const CUresult result = free(dummy);
  lock.lock();
  if (result != CUDA_SUCCESS) unused_dummy_ = dummy;  // kept, since freeing it here would wait
  return result;
}

CUresult Context::clear(CUdeviceptr address, std::size_t bytes) {
  const driver::RelaxedCapture relaxed;
  CUstream stream = nullptr;
  HBMSHIM_TRY(own_stream(clear_stream_, stream));
  HBMSHIM_TRY(driver::cuMemsetD8Async(address, 0, bytes, stream));
  const CUresult result = driver::cuStreamSynchronize(stream);
  // The caller frees the block after an error, and the memset must not reach its next owner.
  if (result != CUDA_SUCCESS)
    poll_until(timeouts::kUndoneStream,
               [&] { return driver::cuStreamQuery(stream) != CUDA_ERROR_NOT_READY; });
  return result;
}

CUresult Context::for_each_peer_user(FunctionRef<CUresult(Context&, Reach)> visit) {
  for (const PeerUser& user : peer_users())
    HBMSHIM_TRY(user.context->unless_ended([&] { return visit(*user.context, user.reach); }));
  return CUDA_SUCCESS;
}

CUresult Context::wait_for_each_peer_user(Captures& captures) {
  const driver::RelaxedCapture relaxed;
  return for_each_peer_user([&](Context& user, Reach reach) {
    if (reach == Reach::kTransfers) {
      CUstream stream = nullptr;
      HBMSHIM_TRY(user.own_stream(user.transfer_stream_, stream));
      return driver::cuStreamSynchronize(stream);
    }
    if (const auto no_capture = captures.exclude(PassKind::kWaitsForGpu)) return user.synchronize();
    return user.free_dummy(driver::cuMemFree_v2);
  });
}

CUresult Context::record(Reach reach, CUevent event) {
  if (reach != Reach::kTransfers) return driver::cuCtxRecordEvent(handle_, event);
  CUstream stream = nullptr;
  HBMSHIM_TRY(own_stream(transfer_stream_, stream));
  return driver::cuEventRecord(event, stream);
}

// Makes one of our own streams wait for an event that `record_event` records in the context `recorder`.
CUresult Context::make_wait(CUstream& kept, CUcontext recorder, FunctionRef<CUresult(CUevent)> record_event) {
  const driver::RelaxedCapture relaxed;
  CUstream waiter = nullptr;
  HBMSHIM_TRY(own_stream(kept, waiter));
  return order_after(waiter, handle_, recorder, record_event);
}

CUresult Context::own_stream(CUstream& kept, CUstream& stream) {
  const std::lock_guard lock(mutex_);
  if (kept == nullptr) {
    const driver::ScopedContext scope(handle_);
    HBMSHIM_TRY(scope.status());
    HBMSHIM_TRY(driver::cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    kept = stream;
  }
  stream = kept;
  return CUDA_SUCCESS;
}

}  // namespace hbmshim::work
