#include "shim/driver/mapping.h"

#include "shim/base/log.h"

namespace hbmshim::driver {
namespace {

CUresult map_view(CUmemGenericAllocationHandle handle, const View& view) {
  HBMSHIM_TRY(cuMemMap(view.address, view.bytes, view.offset, handle, 0));
  if (view.access.empty()) return CUDA_SUCCESS;
  const CUresult result = cuMemSetAccess(view.address, view.bytes, view.access.data(), view.access.size());
  if (result != CUDA_SUCCESS) succeeds(cuMemUnmap, view.address, view.bytes);
  return result;
}

}  // namespace

CUresult map_all(CUmemGenericAllocationHandle handle, std::span<const View> views) {
  for (std::size_t done = 0; done < views.size(); ++done) {
    const CUresult result = map_view(handle, views[done]);
    if (result == CUDA_SUCCESS) continue;
    for (const View& view : views.first(done)) succeeds(cuMemUnmap, view.address, view.bytes);
    return result;
  }
  return CUDA_SUCCESS;
}

CUresult unmap_all(CUmemGenericAllocationHandle handle, std::span<const View> views) {
  for (std::size_t done = 0; done < views.size(); ++done) {
    const CUresult result = cuMemUnmap(views[done].address, views[done].bytes);
    if (result == CUDA_SUCCESS) continue;
    if (!succeeds(map_all, handle, views.first(done)))
      log::warn("the driver refuses to map the memory at %#llx again; using it will fault", views[0].address);
    return result;
  }
  return CUDA_SUCCESS;
}

}  // namespace hbmshim::driver
