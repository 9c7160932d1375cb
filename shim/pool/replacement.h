// Puts other handles behind addresses that are in use, with the same contents.
#pragma once

#include <span>

#include "shim/pool/extent.h"

namespace hbmshim::pool {

// Maps `pieces`, which lie within `old`, in its place at `base` plus their offsets, and copies their bytes.
// No handle is created or released. After a failure `old` is mapped as before, and no piece is.
//
// Nothing may use the addresses meanwhile. A context of the first device in `access` must be current.
CUresult map_in_place_of(const Extent& old, std::span<const Extent> pieces, CUdeviceptr base,
                         std::span<const CUmemAccessDesc> access);

}  // namespace hbmshim::pool
