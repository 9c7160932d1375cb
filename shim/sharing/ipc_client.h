// The importer's side of the conversation with an exporter.
#pragma once

#include "shim/sharing/ipc_protocol.h"

namespace hbmshim::sharing {

// Gets the block's chunks from `first_chunk` on, at least one. Returns CUDA_ERROR_INVALID_VALUE, as the
// driver does, if the handle is stale or forged or its exporter is gone, and CUDA_ERROR_MAP_FAILED if the
// exporter stays silent for five seconds.
CUresult fetch_chunks(const IpcHandle& handle, std::uint64_t first_chunk, Batch& batch);

}  // namespace hbmshim::sharing
