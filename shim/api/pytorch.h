// Records the tensors in PyTorch's cache, from the calls by which the cache informs PyTorch's profiler.
#pragma once

#include "tracer/record/recorder.h"

namespace hbmshim::api {

// Puts this library between libc10_cuda and those functions of libc10, once that is loaded. A cache needs a
// segment before its first tensor, so a call at each traced allocation misses none. Nothing is exported for
// this, and an untraced process is left as it is. Calls the loader, so no lock of ours may be held.
void watch_pytorch(trace::Recorder& recorder);

}  // namespace hbmshim::api
