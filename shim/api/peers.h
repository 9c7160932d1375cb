// Peer access to the pool memory of another context.
#pragma once

#include "shim/api/call.h"

namespace hbmshim::api {

CUresult enable_peer_access(Runtime& runtime, CUcontext peer, DriverCall call);
CUresult disable_peer_access(Runtime& runtime, CUcontext peer, DriverCall call);

}  // namespace hbmshim::api
