#include "shim/sharing/imported_block.h"

#include <algorithm>
#include <utility>

#include "shim/base/units.h"
#include "shim/driver/clean_up.h"
#include "shim/driver/mapping.h"
#include "shim/sharing/ipc_client.h"

namespace hbmshim::sharing {

ImportedBlock::~ImportedBlock() {
  CUdeviceptr next = base_;
  for (const std::uint64_t bytes : mapped_sizes_)
    driver::clean_up(driver::cuMemUnmap, std::exchange(next, next + bytes), bytes);
  if (base_ != 0) driver::clean_up(driver::cuMemAddressFree, base_, reserved_bytes());
}

CUresult ImportedBlock::open(const IpcHandle& handle, CUdevice device) {
  devices_ = {device};
  do {
    Batch batch;
    HBMSHIM_TRY(fetch_chunks(handle, mapped_sizes_.size(), batch));
    if (base_ == 0) HBMSHIM_TRY(reserve(batch.reply, handle.bytes));
    for (const Descriptor& chunk : batch.chunks)
      HBMSHIM_TRY(map_next(chunk, batch.reply.chunk_bytes, device));
  } while (mapped_bytes_ < reserved_bytes_);
  return CUDA_SUCCESS;
}

CUresult ImportedBlock::allow_peer(CUdevice device) {
  const std::lock_guard lock(devices_mutex_);
  if (std::find(devices_.begin(), devices_.end(), device) != devices_.end()) return CUDA_SUCCESS;
  const CUmemAccessDesc access = driver::read_write_from(device);
  HBMSHIM_TRY(driver::cuMemSetAccess(base_, reserved_bytes(), &access, 1));
  devices_.push_back(device);
  return CUDA_SUCCESS;
}

CUresult ImportedBlock::reserve(const Reply& reply, std::uint64_t bytes) {
  if (reply.offset >= reply.chunk_bytes) return CUDA_ERROR_INVALID_VALUE;
  offset_ = reply.offset;
  reserved_bytes_ =
      reply.uneven_bytes > 0 ? reply.uneven_bytes : round_up(offset_ + bytes, reply.chunk_bytes);
  CUdeviceptr base = 0;
  HBMSHIM_TRY(driver::cuMemAddressReserve(&base, reserved_bytes(), 0, 0, 0));
  base_ = base;
  return CUDA_SUCCESS;
}

CUresult ImportedBlock::map_next(const Descriptor& chunk, std::uint64_t bytes, CUdevice device) {
  if (bytes > reserved_bytes_ - mapped_bytes_) return CUDA_ERROR_INVALID_VALUE;
  CUmemGenericAllocationHandle handle = 0;
  void* shareable = reinterpret_cast<void*>(static_cast<std::intptr_t>(chunk.get()));
  HBMSHIM_TRY(
      driver::cuMemImportFromShareableHandle(&handle, shareable, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR));
  const CUmemAccessDesc access = driver::read_write_from(device);
  const CUresult result = driver::map(base_ + mapped_bytes_, bytes, handle, {&access, 1});
  driver::clean_up(driver::cuMemRelease, handle);
  if (result == CUDA_SUCCESS) mapped_bytes_ += mapped_sizes_.emplace_back(bytes);
  return result == CUDA_ERROR_INVALID_DEVICE ? CUDA_ERROR_PEER_ACCESS_UNSUPPORTED : result;
}

}  // namespace hbmshim::sharing
