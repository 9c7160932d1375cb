#include "shim/work/captures.h"

#include <algorithm>

#include "shim/base/timeouts.h"
#include "shim/driver/scopes.h"

namespace hbmshim::work {

bool Captures::includes(CUstream stream, bool if_unknown) const {
  if (!any()) return false;
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  if (driver::cuStreamIsCapturing(stream, &status) != CUDA_SUCCESS) return if_unknown;
  return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

bool Captures::is_begun_by_this_thread() {
  const std::lock_guard lock(mutex_);
  return std::ranges::count(captures_, std::this_thread::get_id(), &Capture::thread) > 0;
}

bool Captures::allow_allocation() {
  const driver::RelaxedCapture relaxed;
  if (!relaxed) return false;
  const CUstreamCaptureMode own = relaxed.previous();
  const std::lock_guard lock(mutex_);
  return own == CU_STREAM_CAPTURE_MODE_RELAXED ||
         std::ranges::none_of(captures_, [&](const Capture& capture) {
           if (capture.thread == std::this_thread::get_id())
             return capture.mode != CU_STREAM_CAPTURE_MODE_RELAXED;
           return own == CU_STREAM_CAPTURE_MODE_GLOBAL && capture.mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
         });
}

CUresult Captures::begin(CUstream stream, CUstreamCaptureMode mode, const Context* context,
                         FunctionRef<CUresult()> call) {
  std::list<Capture> entry = {{stream, context, std::this_thread::get_id(), mode}};
  turnstile_.close();
  turnstile_.drain(timeouts::kBriefPassBeforeCapture);
  // A cuCtxSynchronize that is already inside the driver does no harm to a capture that begins later.
  turnstile_.drain(timeouts::kWaitingPass, PassKind::kWaitsForGpu);
  const CUresult result = call();
  if (result == CUDA_SUCCESS) {
    const std::lock_guard lock(mutex_);
    captures_.splice(captures_.end(), entry);
  } else {
    turnstile_.open();
  }
  return result;
}

CUresult Captures::end(CUstream stream, const Context* context, FunctionRef<CUresult()> call) {
  const CUresult result = call();
  // Most errors end the capture too, and some do not. The question is put under the lock, so that the answer
  // cannot remove a capture that another thread has begun on the stream since.
  const std::lock_guard lock(mutex_);
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_ACTIVE;
  const bool known = driver::cuStreamIsCapturing(stream, &status) == CUDA_SUCCESS;
  if (known ? status != CU_STREAM_CAPTURE_STATUS_NONE : result == CUDA_ERROR_INVALID_HANDLE) return result;
  erase_if([&](const Capture& capture) {
    return capture.stream == stream &&
           (stream != CU_STREAM_PER_THREAD ||
            (capture.thread == std::this_thread::get_id() && capture.context == context));
  });
  return result;
}

CUresult Captures::destroy_stream(CUstream stream, FunctionRef<CUresult()> call) {
  if (!any()) return call();
  // Taken out first, since the handle can be another stream's as soon as the call returns.
  std::list<Capture> entries;
  std::unique_lock lock(mutex_);
  for (auto next = captures_.begin(); next != captures_.end();) {
    const auto capture = next++;
    if (capture->stream == stream) entries.splice(entries.end(), captures_, capture);
  }
  lock.unlock();
  const CUresult result = call();
  lock.lock();
  if (result != CUDA_SUCCESS) captures_.splice(captures_.end(), entries);
  turnstile_.open(static_cast<int>(entries.size()));
  return result;
}

void Captures::context_ended(const Context& context) {
  const std::lock_guard lock(mutex_);
  erase_if([&](const Capture& capture) { return capture.context == &context; });
}

void Captures::thread_ended() {
  const std::lock_guard lock(mutex_);
  erase_if([](const Capture& capture) {
    return capture.stream == CU_STREAM_PER_THREAD && capture.thread == std::this_thread::get_id();
  });
}

void Captures::erase_if(FunctionRef<bool(const Capture&)> matches) {
  turnstile_.open(static_cast<int>(captures_.remove_if(matches)));
}

}  // namespace hbmshim::work
