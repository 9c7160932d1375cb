#include "shim/pool/replacement.h"

#include "shim/base/log.h"
#include "shim/base/scope_exit.h"
#include "shim/base/timeouts.h"
#include "shim/driver/mapping.h"

namespace hbmshim::pool {
namespace {

// On the legacy stream, since cuStreamCreate fails on a full card.
CUresult copy(CUdeviceptr from, CUdeviceptr to, std::span<const Extent> pieces) {
  CUresult result = CUDA_SUCCESS;
  for (const Extent& piece : pieces) {
    if (result != CUDA_SUCCESS) break;
    result =
        driver::cuMemcpyDtoDAsync_v2(to + piece.offset, from + piece.offset, piece.bytes, CU_STREAM_LEGACY);
  }
  return finish_copies(result);
}

// Counts the pieces that it has mapped, also if it fails.
CUresult map_and_fill(std::span<const Extent> pieces, CUdeviceptr base, CUdeviceptr source,
                      std::span<const CUmemAccessDesc> access, std::size_t& mapped) {
  for (const Extent& piece : pieces) {
    HBMSHIM_TRY(driver::cuMemMap(base + piece.offset, piece.bytes, 0, piece.handle, 0));
    ++mapped;
    HBMSHIM_TRY(driver::cuMemSetAccess(base + piece.offset, piece.bytes, access.data(), access.size()));
  }
  return copy(source, base, pieces);
}

}  // namespace

CUresult finish_copies(CUresult begun) {
  const CUresult result = begun == CUDA_SUCCESS ? driver::cuStreamSynchronize(CU_STREAM_LEGACY) : begun;
  if (result != CUDA_SUCCESS) {
    poll_until(timeouts::kUndoneMove,
               [] { return driver::cuStreamQuery(CU_STREAM_LEGACY) != CUDA_ERROR_NOT_READY; });
  }
  return result;
}

CUresult release_patiently(FunctionRef<CUresult()> release) {
  static constinit std::atomic<Clock::time_point> no_waiting_until{};
  CUresult result = CUDA_SUCCESS;
  const auto is_settled = [&] {
    result = release();
    // These two say that it is gone already: see driver::clean_up.
    const bool is_gone = result == CUDA_ERROR_INVALID_VALUE || result == CUDA_ERROR_DEINITIALIZED;
    return result == CUDA_SUCCESS || is_gone || Clock::now() < no_waiting_until.load();
  };
  if (!poll_until(timeouts::kReleaseInMove, is_settled))
    no_waiting_until = Clock::now() + timeouts::kRestFromPausing * timeouts::kReleaseInMove.timeout;
  return result;
}

// The old handle gets the second address, not the pieces: cuMemSetAccess takes its time for each handle.
CUresult map_in_place_of(const Extent& old, std::span<const Extent> pieces, CUdeviceptr base,
                         std::span<const CUmemAccessDesc> access, FunctionRef<void()> release_pieces) {
  CUdeviceptr second = 0;
  HBMSHIM_TRY(driver::cuMemAddressReserve(&second, old.bytes, heap::kPage, 0, 0));
  const ScopeExit free_second([&] { driver::clean_up(driver::cuMemAddressFree, second, old.bytes); });
  HBMSHIM_TRY(driver::map(second, old.bytes, old.handle, access.first(1)));

  const CUdeviceptr home = base + old.offset;
  const CUresult unmapped = driver::cuMemUnmap(home, old.bytes);
  std::size_t mapped = 0;
  const CUresult result =
      unmapped == CUDA_SUCCESS ? map_and_fill(pieces, base, second - old.offset, access, mapped) : unmapped;
  free_during_move(driver::cuMemUnmap, second, old.bytes);
  if (result == CUDA_SUCCESS || unmapped != CUDA_SUCCESS) return result;

  bool is_back = true;
  for (const Extent& piece : pieces.first(mapped))
    is_back = is_back && driver::succeeds(driver::cuMemUnmap, base + piece.offset, piece.bytes);
  release_pieces();  // first, as they may have taken the memory that page tables need
  is_back = is_back && driver::succeeds(driver::cuMemMap, home, old.bytes, 0, old.handle, 0) &&
            driver::succeeds(driver::cuMemSetAccess, home, old.bytes, access.data(), access.size());
  if (is_back) return result;
  log::warn("the driver refuses to map the memory at %#llx again; using it will fault", home);
  return CUDA_ERROR_MAP_FAILED;
}

}  // namespace hbmshim::pool
