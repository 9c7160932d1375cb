#include "shim/memory/growable.h"

#include "shim/base/scope_exit.h"
#include "shim/driver/mapping.h"

namespace hbmshim::memory {

Growable::Growable(pool::Pool& pool, work::Context& owner, std::uint64_t max_bytes)
    : Region(kKind, &owner, 0, round_up(max_bytes, pool.geometry().chunk_bytes)),
      pool_(pool),
      max_bytes_(max_bytes) {
  blocks_.reserve(bytes_ / chunk_bytes());
}

Growable::~Growable() {
  if (base_ != 0) driver::clean_up(driver::cuMemAddressFree, base_, bytes_);
}

CUresult Growable::reserve_addresses() {
  CUdeviceptr base = 0;
  HBMSHIM_TRY(driver::cuMemAddressReserve(&base, bytes_, heap::kPage, 0, 0));
  base_ = base;
  return CUDA_SUCCESS;
}

Status Growable::grow(std::uint64_t bytes, FunctionRef<CUresult(CUdeviceptr, std::uint64_t)> prepare,
                      Changed& added) {
  const std::lock_guard lock(mutex_);
  if (closed_) return CUDA_ERROR_CONTEXT_IS_DESTROYED;
  if (bytes <= size_) return CUDA_SUCCESS;
  const std::uint64_t count = divide_up(bytes, chunk_bytes()) - blocks_.size();
  added.reserve(count);
  pool::WholeChunks taken;
  if (count > 0) HBMSHIM_TRY(pool_.take_whole_chunks(count, owner(), taken));

  const CUdeviceptr start = base_ + held_bytes_;
  std::uint64_t mapped = 0;
  ScopeExit undo([&] {
    if (mapped > 0) driver::clean_up(driver::cuMemUnmap, start, mapped);
    for (const auto& chunk : taken.chunks) pool_.return_whole_chunk(chunk.block);
  });
  for (const auto& chunk : taken.chunks) {
    HBMSHIM_TRY(driver::cuMemMap(start + mapped, chunk_bytes(), 0, chunk.handle, 0));
    mapped += chunk_bytes();
  }
  if (mapped > 0)
    HBMSHIM_TRY(driver::cuMemSetAccess(start, mapped, taken.access.data(), taken.access.size()));
  HBMSHIM_TRY(prepare(base_ + size_, bytes - size_));
  undo.cancel();

  for (const auto& chunk : taken.chunks) {
    blocks_.push_back(chunk.block);
    added.push_back(pool_.address_of(chunk.block));
  }
  held_bytes_ += mapped;
  size_ = bytes;
  return CUDA_SUCCESS;
}

CUresult Growable::shrink(std::uint64_t bytes, Changed& removed) {
  const std::lock_guard lock(mutex_);
  if (bytes >= size_) return CUDA_SUCCESS;
  const std::uint64_t kept = round_up(bytes, chunk_bytes());
  removed.reserve(blocks_.size());
  if (kept < held_bytes_) HBMSHIM_TRY(driver::cuMemUnmap(base_ + kept, held_bytes_ - kept));
  drop_chunks_from(kept, removed);
  size_ = bytes;
  return CUDA_SUCCESS;
}

void Growable::close() {
  const std::lock_guard lock(mutex_);
  if (held_bytes_ > 0) driver::clean_up(driver::cuMemUnmap, base_, held_bytes_.load());
  Changed removed;
  drop_chunks_from(0, removed);
  size_ = 0;
  closed_ = true;
}

bool Growable::outlives_owner() {
  close();
  return true;
}

void Growable::drop_chunks_from(std::uint64_t kept, Changed& removed) {
  for (; blocks_.size() > kept / chunk_bytes(); blocks_.pop_back()) {
    removed.push_back(pool_.address_of(blocks_.back()));
    pool_.return_whole_chunk(blocks_.back());
  }
  held_bytes_ = kept;
}

CUresult Growable::allow_peer(CUdevice device) {
  const std::lock_guard lock(mutex_);
  const CUmemAccessDesc access = driver::read_write_from(device);
  return held_bytes_ > 0 ? driver::cuMemSetAccess(base_, held_bytes_, &access, 1) : CUDA_SUCCESS;
}

}  // namespace hbmshim::memory
