// Questions about a pointer, answered as for cuMemAlloc memory.
#pragma once

#include "shim/api/call.h"

namespace hbmshim::api {

// The driver answers for AddressInfo::query_address, and so decides on errors, on what depends on the current
// context, and on attributes newer than this code. Only what describes the block itself is then replaced.

CUresult address_range(Runtime& runtime, CUdeviceptr address, CUdeviceptr* base, std::size_t* bytes,
                       DriverCallAt call);

CUresult pointer_attributes(Runtime& runtime, CUdeviceptr address, unsigned count,
                            const CUpointer_attribute* attributes, void* const* values, DriverCallAt call);

// cuMemGetHandleForAddressRange. A dma-buf must be made of the block's real memory, and pins it.
CUresult export_dma_buf(Runtime& runtime, CUdeviceptr address, std::size_t bytes, DriverCallAt call);

CUresult set_pointer_attribute(Runtime& runtime, const void* value, CUpointer_attribute attribute,
                               CUdeviceptr address, DriverCallAt call);

}  // namespace hbmshim::api
