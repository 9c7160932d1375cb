// What an address is to the library.
#pragma once

#include "shim/api/call.h"

namespace hbmshim::api {

struct AddressInfo {
  // What to ask the driver about in place of the address, so that it answers as for cuMemAlloc memory: the
  // owner's witness in a live block, kNowhere in the rest of our chunks, else the address itself.
  CUdeviceptr query_address = 0;

  // The rest describes a live block, pooled or imported. `owner` is null anywhere else.
  Context* owner = nullptr;
  CUdeviceptr base = 0;
  std::uint64_t bytes = 0;
  std::uint64_t buffer_id = 0;  // differs from the driver's, and from that of every other block
  bool sync_memops = false;
  memory::Import::Ref import;
  pool::Abilities abilities;
};

AddressInfo locate(Runtime& runtime, CUdeviceptr address);

}  // namespace hbmshim::api
