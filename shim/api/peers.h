// Work of one context on the pool memory of another: peer access, copies and memsets.
#pragma once

#include <span>

#include "shim/api/call.h"

namespace hbmshim::api {

CUresult enable_peer_access(Runtime& runtime, CUcontext peer, DriverCall call);
CUresult disable_peer_access(Runtime& runtime, CUcontext peer, DriverCall call);

// A copy or a memset. With cuMemAlloc memory the driver lets any context do it, and a free waits for it.
// Pool memory needs help with both, and with SYNC_MEMOPS, which makes a blocking form wait for its end.
struct Transfer {
  enum class Form {
    kDirect,  // the stream's device must reach the memory
    kLinear,  // the same, from addresses[1] to addresses[0]; has a peer form to fall back on
    kPeer,    // names its contexts, and works anyway
  };

  Form form = Form::kDirect;
  std::span<const CUdeviceptr> addresses;
  CUstream stream = nullptr;  // never 0
  std::size_t bytes = 0;      // for kLinear
  bool blocking = false;      // not one of the Async forms
};

CUresult transfer(Runtime& runtime, const Transfer& transfer, DriverCall call);

}  // namespace hbmshim::api
