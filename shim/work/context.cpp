#include "shim/work/context.h"

#include <algorithm>

#include "shim/base/background.h"
#include "shim/base/scope_exit.h"
#include "shim/driver/scopes.h"

namespace hbmshim::runtime {
namespace {

constexpr auto kPoll = std::chrono::microseconds(50);
constexpr auto kWaitingPinTimeout = std::chrono::seconds(1);

}  // namespace

Context::Context(CUcontext handle, Device& device, CUdeviceptr witness)
    : handle_(handle), device_(device), witness_(witness), witness_id_(driver::buffer_id(witness)) {}

Context::Pin::Pin(Context& context, Kind kind)
    : count_(kind == Kind::kBrief ? context.pins_ : context.waiting_pins_) {
  ++count_;  // before the check: a closer either sees this pin, or this pin sees the closer
  valid_ = context.closing_ == 0;
}

CUresult Context::unless_ended(FunctionRef<CUresult()> wait) {
  for (; !ended_; sleep_for(kPoll)) {
    if (const Pin pin(*this, Pin::Kind::kWaiting); pin) return wait();
  }
  return CUDA_SUCCESS;
}

void Context::begin_closing() {
  ++closing_;
  const auto deadline = Clock::now() + kWaitingPinTimeout;
  while (pins_ > 0 || (waiting_pins_ > 0 && Clock::now() < deadline)) sleep_for(kPoll);
}

bool Context::finish_closing() {
  if (driver::buffer_id(witness_) == witness_id_) {
    --closing_;
    return false;
  }
  ended_ = true;
  deferred_frees_.abandon();
  return true;
}

void Context::add_peer_user(Context& visitor, Reach reach) {
  const std::lock_guard lock(mutex_);
  for (PeerUser& known : peer_users_) {
    if (known.context != &visitor) continue;
    known.reach = std::max(known.reach, reach);
    return;
  }
  peer_users_.push_back({&visitor, reach});
  has_peer_users_ = true;
}

void Context::narrow_peer_user(const Context& visitor) {
  const std::lock_guard lock(mutex_);
  for (PeerUser& known : peer_users_) {
    if (known.context == &visitor && known.reach == Reach::kAllWork) known.reach = Reach::kTransfers;
  }
}

void Context::remove_peer_user(const Context& visitor) {
  const std::lock_guard lock(mutex_);
  std::erase_if(peer_users_, [&](const PeerUser& known) { return known.context == &visitor; });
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
  return wait_.wait([&] {
    const driver::ScopedContext scope(handle_);
    HBMSHIM_TRY(scope.status());
    return driver::cuCtxSynchronize();
  });
}

CUresult Context::release_after_all_work(pool::Pool& pool, const heap::Block& block) {
  if (has_peer_users_) {
    HBMSHIM_TRY(for_each_peer_user([&](Context& visitor, Reach reach) {
      return make_wait(free_stream_, visitor.handle_,
                       [&](CUevent event) { return visitor.record(reach, event); });
    }));
  }
  const driver::ScopedContext scope(handle_);
  HBMSHIM_TRY(scope.status());
  return deferred_frees_.hold_for_context(pool, block,
                                          [&](CUevent event) { return record(Reach::kAllWork, event); });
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
  return driver::insist(driver::cuStreamSynchronize, stream) ? CUDA_SUCCESS
                                                             : driver::cuStreamSynchronize(stream);
}

CUresult Context::for_each_peer_user(FunctionRef<CUresult(Context&, Reach)> visit) {
  for (const PeerUser& visitor : peer_users())
    HBMSHIM_TRY(visitor.context->unless_ended([&] { return visit(*visitor.context, visitor.reach); }));
  return CUDA_SUCCESS;
}

CUresult Context::wait_for_each_peer_user(Captures& captures) {
  const driver::RelaxedCapture relaxed;
  return for_each_peer_user([&](Context& visitor, Reach reach) {
    if (reach == Reach::kTransfers) {
      CUstream stream = nullptr;
      HBMSHIM_TRY(visitor.own_stream(visitor.transfer_stream_, stream));
      return driver::cuStreamSynchronize(stream);
    }
    if (const Captures::Exclusion no_capture(captures); no_capture) return visitor.synchronize();
    return visitor.free_dummy(driver::cuMemFree_v2);
  });
}

CUresult Context::record(Reach reach, CUevent event) {
  if (reach != Reach::kTransfers) return driver::cuCtxRecordEvent(handle_, event);
  CUstream stream = nullptr;
  HBMSHIM_TRY(own_stream(transfer_stream_, stream));
  return driver::cuEventRecord(event, stream);
}

// Makes one of our own streams wait for an event that `record_event` records in the context `recorder`.
CUresult Context::make_wait(CUstream& slot, CUcontext recorder, FunctionRef<CUresult(CUevent)> record_event) {
  const driver::RelaxedCapture relaxed;
  CUstream waiter = nullptr;
  HBMSHIM_TRY(own_stream(slot, waiter));

  const driver::ScopedContext scope(recorder);
  HBMSHIM_TRY(scope.status());
  CUevent event = nullptr;
  HBMSHIM_TRY(driver::cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
  const ScopeExit destroy([&] { driver::insist(driver::cuEventDestroy_v2, event); });
  HBMSHIM_TRY(record_event(event));
  return driver::cuStreamWaitEvent(waiter, event, 0);
}

CUresult Context::own_stream(CUstream& slot, CUstream& stream) {
  const std::lock_guard lock(mutex_);
  if (slot == nullptr) {
    const driver::ScopedContext scope(handle_);
    HBMSHIM_TRY(scope.status());
    HBMSHIM_TRY(driver::cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    slot = stream;
  }
  stream = slot;
  return CUDA_SUCCESS;
}

}  // namespace hbmshim::runtime
