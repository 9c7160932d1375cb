#include "shim/sharing/imported_chunks.h"

#include <algorithm>

#include "shim/base/units.h"
#include "shim/driver/clean_up.h"
#include "shim/driver/mapping.h"
#include "shim/sharing/ipc_client.h"

namespace hbmshim::sharing {

ImportedChunks::~ImportedChunks() {
  for (const Mapping& mapping : mappings_)
    driver::clean_up(driver::cuMemUnmap, base_ + mapping.offset, mapping.bytes);
  if (base_ != 0) driver::clean_up(driver::cuMemAddressFree, base_, bytes_);
}

CUresult ImportedChunks::open(const IpcHandle& handle, CUdevice device, std::uint64_t& offset) {
  access_ = {driver::read_write_from(device)};
  do {
    Batch batch;
    HBMSHIM_TRY(fetch_chunks(handle, mappings_.size(), batch));
    if (base_ == 0) HBMSHIM_TRY(reserve(batch.reply, handle.bytes));
    offset = batch.reply.offset;
    for (const Descriptor& chunk : batch.chunks) HBMSHIM_TRY(map_next(chunk, batch.reply.chunk_bytes));
  } while (mapped_end() < bytes_);
  return CUDA_SUCCESS;
}

bool ImportedChunks::has_access(CUdevice device) const {
  return std::ranges::any_of(access_,
                             [&](const CUmemAccessDesc& known) { return known.location.id == device; });
}

bool ImportedChunks::is_open_to(CUdevice device) {
  const std::lock_guard lock(mutex_);
  return has_access(device);
}

CUresult ImportedChunks::allow_peer(CUdevice device) {
  const std::lock_guard lock(mutex_);
  if (has_access(device)) return CUDA_SUCCESS;
  const CUmemAccessDesc access = driver::read_write_from(device);
  for (const Mapping& mapping : mappings_)
    HBMSHIM_TRY(driver::cuMemSetAccess(base_ + mapping.offset, mapping.bytes, &access, 1));
  access_.push_back(access);
  return CUDA_SUCCESS;
}

void ImportedChunks::replace(std::uint64_t offset, Change change) {
  const std::lock_guard lock(mutex_);
  const auto old =
      std::ranges::find_if(mappings_, [&](const Mapping& one) { return offset - one.offset < one.bytes; });
  const std::vector<Mapping> parts = old != mappings_.end() ? change(*old, access_) : std::vector<Mapping>();
  if (!parts.empty()) mappings_.insert(mappings_.erase(old), parts.begin(), parts.end());
}

CUresult ImportedChunks::reserve(const Reply& reply, std::uint64_t block_bytes) {
  if (reply.offset >= reply.chunk_bytes) return CUDA_ERROR_INVALID_VALUE;
  bytes_ =
      reply.uneven_bytes > 0 ? reply.uneven_bytes : round_up(reply.offset + block_bytes, reply.chunk_bytes);
  CUdeviceptr base = 0;
  HBMSHIM_TRY(driver::cuMemAddressReserve(&base, bytes_, 0, 0, 0));
  base_ = base;
  return CUDA_SUCCESS;
}

CUresult ImportedChunks::map_next(const Descriptor& chunk, std::uint64_t bytes) {
  const std::uint64_t offset = mapped_end();
  if (bytes > bytes_ - offset) return CUDA_ERROR_INVALID_VALUE;
  CUmemGenericAllocationHandle handle = 0;
  void* shareable = reinterpret_cast<void*>(static_cast<std::intptr_t>(chunk.get()));
  HBMSHIM_TRY(
      driver::cuMemImportFromShareableHandle(&handle, shareable, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR));
  const CUresult result = driver::map(base_ + offset, bytes, handle, access_);
  driver::clean_up(driver::cuMemRelease, handle);
  if (result == CUDA_SUCCESS) mappings_.push_back({offset, bytes});
  return result == CUDA_ERROR_INVALID_DEVICE ? CUDA_ERROR_PEER_ACCESS_UNSUPPORTED : result;
}

}  // namespace hbmshim::sharing
