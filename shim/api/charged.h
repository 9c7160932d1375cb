// Allocations that the driver serves, on the books. Each function is one attempt: it answers
// CUDA_ERROR_OUT_OF_MEMORY if the limit has no room, and leaves finding room to retry_on_oom.
// Without a meter, each only makes the call.
#pragma once

#include "shim/api/call.h"

namespace hbmshim::api {

using Name = runtime::ChargedAllocations::Name;

// cuMemAlloc in the current context, of which `address` is the result.
CUresult charged_block(Runtime& runtime, const CUdeviceptr* address, std::uint64_t bytes, DriverCall call);
CUresult charged_managed(Runtime& runtime, const CUdeviceptr* address, std::uint64_t bytes, DriverCall call);

// For a call that gives up these references, if it succeeds.
CUresult release_holdings(Runtime& runtime, runtime::ChargedAllocations::Entries entries, DriverCall call);
CUresult release_holding(Runtime& runtime, const Name& name, DriverCall call);

// For a call whose cost is known only afterwards, and has been booked. Gives back idle chunks if the group is
// over its limit. If that is not enough, calls `undo` and refuses.
CUresult keep_or_undo(Device& device, std::uint64_t bytes, FunctionRef<void()> undo);

// The same for memory of a stream-ordered pool or of graphs, which it books first.
CUresult keep_or_undo_elastic(Device& device, std::uint64_t bytes, FunctionRef<void()> undo);

// Before a call that may take such memory: refuses while what was undone still keeps the group over its
// limit.
CUresult check_undos(Device& device, std::uint64_t bytes);

// For an undo: waits for a stream, unless that takes long. It may be waiting for this very thread, and the
// keeper trims later what cannot be trimmed now.
void drain_briefly(CUstream stream);

// Gives back as many idle chunks as the group is over its limit. Returns whether that cured it.
bool relieve_overdraft(Device& device);

}  // namespace hbmshim::api
