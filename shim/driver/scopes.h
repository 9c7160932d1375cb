// Changes to the calling thread's driver state that last for a scope.
#pragma once

#include "shim/driver/clean_up.h"

namespace hbmshim::driver {

// Makes a context current, unless it already is.
class ScopedContext {
 public:
  explicit ScopedContext(CUcontext context) {
    CUcontext current = nullptr;
    status_ = cuCtxGetCurrent(&current);
    if (status_ != CUDA_SUCCESS || current == context) return;
    status_ = cuCtxPushCurrent_v2(context);
    pushed_ = status_ == CUDA_SUCCESS;
  }
  ScopedContext(const ScopedContext&) = delete;
  ScopedContext& operator=(const ScopedContext&) = delete;
  ~ScopedContext() {
    CUcontext popped = nullptr;
    // The program must not go on in a context that it did not choose. cuCtxSetCurrent(nullptr) pops too.
    if (pushed_ && !logged(cuCtxPopCurrent_v2, &popped)) logged(cuCtxSetCurrent, nullptr);
  }

  CUresult status() const { return status_; }

 private:
  CUresult status_;
  bool pushed_ = false;
};

// Lets the thread allocate, free and query events without invalidating a stream capture. It does not make a
// wait for the whole context safe.
class RelaxedCapture {
 public:
  RelaxedCapture() : swapped_(logged(cuThreadExchangeStreamCaptureMode, &mode_)) {}
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture() {
    if (swapped_) logged(cuThreadExchangeStreamCaptureMode, &mode_);
  }

  explicit operator bool() const { return swapped_; }
  CUstreamCaptureMode previous() const { return mode_; }

 private:
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
  bool swapped_;
};

}  // namespace hbmshim::driver
