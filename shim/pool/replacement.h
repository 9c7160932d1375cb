// Puts other handles behind addresses that are in use, with the same contents.
#pragma once

#include <span>

#include "shim/base/function_ref.h"
#include "shim/driver/clean_up.h"
#include "shim/pool/extent.h"

namespace hbmshim::pool {

// Waits for the legacy stream, also after a failure to begin a copy: its memory is about to be unmapped.
CUresult finish_copies(CUresult begun);

// Repeats `release` for up to timeouts::kReleaseInMove, and returns its last result. After that has not been
// enough, no call waits for a while.
CUresult release_patiently(FunctionRef<CUresult()> release);

// The next step uses the room that this cuMemUnmap or cuMemRelease makes, and would otherwise go over a
// limit.
template <typename Entry, typename... Args>
void free_during_move(const Entry& entry, Args... args) {
  const bool follows_failure = driver::has_retries();
  driver::finish_clean_up(release_patiently([&] { return entry(args...); }), follows_failure, entry, args...);
}

// Maps `pieces`, which lie within `old`, in its place at `base` plus their offsets, and copies their bytes.
// After a failure `old` is mapped as before, and no piece is. On the way there it may call `release_pieces`.
//
// Nothing may use the addresses meanwhile. A context of the first device in `access` must be current.
CUresult map_in_place_of(const Extent& old, std::span<const Extent> pieces, CUdeviceptr base,
                         std::span<const CUmemAccessDesc> access, FunctionRef<void()> release_pieces);

}  // namespace hbmshim::pool
