// Puts other handles behind addresses that are in use, with the same contents.
#pragma once

#include <span>

#include "shim/base/function_ref.h"
#include "shim/base/timeouts.h"
#include "shim/driver/clean_up.h"
#include "shim/pool/extent.h"

namespace hbmshim::pool {

// For a call without which a move can go neither on nor back. Returns whether it has succeeded in time.
template <typename Entry, typename... Args>
bool succeeds(const Entry& entry, Args... args) {
  CUresult result = CUDA_SUCCESS;
  poll_until(timeouts::kCallInMove, [&] {
    result = entry(args...);
    return result == CUDA_SUCCESS || result == CUDA_ERROR_DEINITIALIZED;
  });
  return result == CUDA_SUCCESS;
}

// The next step uses the room that this cuMemUnmap or cuMemRelease makes, and would otherwise go over a
// limit.
template <typename Entry, typename... Args>
void free_during_move(const Entry& entry, Args... args) {
  if (!succeeds(entry, args...)) driver::clean_up(entry, args...);
}

// Maps `pieces`, which lie within `old`, in its place at `base` plus their offsets, and copies their bytes.
// After a failure `old` is mapped as before, and no piece is. On the way there it may call `release_pieces`.
//
// Nothing may use the addresses meanwhile. A context of the first device in `access` must be current.
CUresult map_in_place_of(const Extent& old, std::span<const Extent> pieces, CUdeviceptr base,
                         std::span<const CUmemAccessDesc> access, FunctionRef<void()> release_pieces);

}  // namespace hbmshim::pool
