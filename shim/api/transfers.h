// Copies and memsets. With cuMemAlloc memory the driver lets any context do them, and a free waits for them.
// Pool memory needs help with both, and with SYNC_MEMOPS, which makes a blocking form wait for its end.
#pragma once

#include <span>
#include <vector>

#include "shim/api/call.h"

namespace hbmshim::api {

struct Transfer {
  std::span<const CUdeviceptr> addresses;
  CUstream stream = nullptr;  // never 0
  bool blocking = false;      // not one of the Async forms
  bool is_peer_form = false;  // it names its contexts, and needs no access to their memory
  bool has_array = false;
  bool has_host_pointer = false;  // beside `addresses`, some of which may be the host's too
  // The call itself, given `stream`. Unless it is a peer form or has an array, it takes any other stream too.
  FunctionRef<CUresult(CUstream)> call_on;
  // Its copies, without their contexts. Only asked for if each is from one address to another.
  FunctionRef<std::vector<CUDA_MEMCPY3D_PEER>()> describe;
};

CUresult transfer(Runtime& runtime, const Transfer& transfer);

}  // namespace hbmshim::api
