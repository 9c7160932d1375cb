// The importer's side of IPC.
#pragma once

#include "shim/sharing/ipc_protocol.h"

namespace hbmshim::sharing {

// These two give up if the exporter is silent for some seconds.
// `found` stays as it is if the exporter does not say.
CUresult find_block(const IpcHandle& handle, Whereabouts& found);
// A batch that is not empty.
CUresult fetch_chunks(const IpcHandle& handle, std::uint64_t first_chunk, Batch& batch);

// The serials of those `chunks` that the exporter of the handle has let go of. Empty if it does not say soon.
std::vector<std::uint64_t> find_gone(const IpcHandle& handle, std::span<const ChunkName> chunks);

}  // namespace hbmshim::sharing
