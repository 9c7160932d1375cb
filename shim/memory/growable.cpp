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
  std::vector<heap::Block> taken;
  if (count > 0) HBMSHIM_TRY(pool_.take_whole_chunks(count, owner(), base_ + held_bytes_, taken));
  ScopeExit undo([&] { pool_.return_whole_chunks(taken, true); });
  HBMSHIM_TRY(prepare(base_ + size_, bytes - size_));
  undo.cancel();

  for (const heap::Block& chunk : taken) {
    blocks_.push_back(chunk);
    added.push_back(pool_.address_of(chunk));
  }
  held_bytes_ += count * chunk_bytes();
  size_ = bytes;
  return CUDA_SUCCESS;
}

CUresult Growable::shrink(std::uint64_t bytes, Changed& removed) {
  const std::lock_guard lock(mutex_);
  if (bytes >= size_) return CUDA_SUCCESS;
  const std::uint64_t kept = round_up(bytes, chunk_bytes());
  removed.reserve(blocks_.size());
  HBMSHIM_TRY(drop_chunks_from(kept, false, removed));
  size_ = bytes;
  return CUDA_SUCCESS;
}

void Growable::close() {
  const std::lock_guard lock(mutex_);
  Changed removed;
  drop_chunks_from(0, true, removed);
  size_ = 0;
  closed_ = true;
}

void Growable::pin() {
  driver::Gate::wait_while_away();
  const std::lock_guard lock(mutex_);
  for (heap::Block& chunk : blocks_)
    chunk = pool_.set_pin(pool_.address_of(chunk), heap::kDmaBuf, true).value_or(chunk);
}

bool Growable::outlives_owner() {
  close();
  return true;
}

CUresult Growable::drop_chunks_from(std::uint64_t kept, bool must, Changed& removed) {
  HBMSHIM_TRY(pool_.return_whole_chunks(std::span(blocks_).subspan(kept / chunk_bytes()), must));
  for (; blocks_.size() > kept / chunk_bytes(); blocks_.pop_back())
    removed.push_back(pool_.address_of(blocks_.back()));
  held_bytes_ = kept;
  return CUDA_SUCCESS;
}

}  // namespace hbmshim::memory
