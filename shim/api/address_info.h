// What an address is to the library.
#pragma once

#include "shim/api/call.h"

namespace hbmshim::api {

struct AddressInfo {
  // What to ask the driver about in place of the address, so that it answers as for cuMemAlloc memory: the
  // owner's witness in a live block, kNowhere in the rest of our chunks, else the address itself.
  CUdeviceptr query_address = 0;

  // The rest describes a live block, pooled or imported. `base` is 0 anywhere else.
  Context* owner = nullptr;  // for a stream-ordered block, which has none, any context of its device, or null
  CUdeviceptr base = 0;
  std::uint64_t bytes = 0;
  std::uint64_t buffer_id = 0;  // differs from the driver's, and from that of every other block
  bool sync_memops = false;
  memory::Import::Ref import;
  pool::Abilities abilities;
  CUmemoryPool mem_pool = nullptr;  // of a stream-ordered block
};

AddressInfo locate(Runtime& runtime, CUdeviceptr address);

// A live block of a stream's cache.
struct StreamBlock : streams::StreamMemory::Found {
  DeviceMemory* device;
};
std::optional<StreamBlock> find_stream_block(Runtime& runtime, CUdeviceptr address);

// For the live block of a pool, or of a stream's cache, around the address.
void set_pin(Runtime& runtime, CUdeviceptr address, heap::Pin pin, bool on);

// For a query that the driver answers about the address itself. Memory that can be swapped is brought back
// first.
CUresult while_mapped(Runtime& runtime, CUdeviceptr address, DriverCall call);
// Before a call that lets something else reach the program's own mappings, or a growable buffer.
void pin_mapped_range(Runtime& runtime, CUdeviceptr address, std::size_t bytes);

}  // namespace hbmshim::api
