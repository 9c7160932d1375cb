// Puts other handles behind addresses that are in use, with the same contents.
#pragma once

#include <span>

#include "shim/base/function_ref.h"
#include "shim/pool/extent.h"

namespace hbmshim::pool {

// Maps `pieces`, which lie within `old`, in its place at `base` plus their offsets, and copies their bytes.
// After a failure `old` is mapped as before, and no piece is. On the way there it may call `release_pieces`.
//
// Nothing may use the addresses meanwhile. A context of the first device in `access` must be current.
CUresult map_in_place_of(const Extent& old, std::span<const Extent> pieces, CUdeviceptr base,
                         std::span<const CUmemAccessDesc> access, FunctionRef<void()> release_pieces);

}  // namespace hbmshim::pool
