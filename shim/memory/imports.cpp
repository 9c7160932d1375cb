#include "shim/memory/imports.h"

#include "shim/driver/api.h"
#include "shim/sharing/ipc_client.h"

namespace hbmshim::memory {

CUresult ImportedRange::map(std::uint64_t& offset) {
  HBMSHIM_TRY(chunks.open(handle, owner()->device(), offset));
  base_ = chunks.base();
  bytes_ = chunks.bytes();
  // A peer user that is no peer of the exporter's device could not reach the driver's import either.
  for (const auto& user : owner()->peer_users()) {
    if (user.has_enabled_access) chunks.allow_peer(user.context->device());
  }
  return CUDA_SUCCESS;
}

CUresult Imports::open(const sharing::IpcHandle& handle, work::Context& owner, CUdeviceptr& address) {
  const Key key{handle, owner.device()};
  ImportedRange::Ref range;  // if it is not needed after all, it is unmapped without the lock
  std::unique_lock lock(mutex_);
  if (const auto result = open_again(key, owner, address)) return *result;
  lock.unlock();

  sharing::Whereabouts found;
  HBMSHIM_TRY(sharing::find_block(handle, found));
  const ChunkKey chunk{handle.server, found.first.serial, &owner};
  lock.lock();
  if (const auto result = open_again(key, owner, address)) return *result;
  // A block that was freed while open keeps its addresses, and its successor must get others.
  if (const auto known = by_chunk_.find(chunk);
      found.is_in_one_chunk() && known != by_chunk_.end() &&
      !has_any_in(known->second->base() + found.offset, handle.bytes)) {
    address = add(key, known->second, found.offset);
    return CUDA_SUCCESS;
  }
  lock.unlock();

  range = std::make_shared<ImportedRange>(handle, found, owner);
  std::uint64_t offset = 0;
  HBMSHIM_TRY(range->map(offset));
  lock.lock();
  if (const auto result = open_again(key, owner, address)) return *result;
  addresses_.add(range);
  if (found.is_in_one_chunk()) by_chunk_[chunk] = range;
  address = add(key, range, offset);
  return CUDA_SUCCESS;
}

std::optional<CUresult> Imports::open_again(const Key& key, const work::Context& owner,
                                            CUdeviceptr& address) {
  const auto known = by_handle_.find(key);
  if (known == by_handle_.end()) return std::nullopt;
  if (known->second->range->owner() != &owner) return CUDA_ERROR_INVALID_HANDLE;
  ++known->second->opens;
  address = known->second->address;
  return CUDA_SUCCESS;
}

CUdeviceptr Imports::add(const Key& key, const ImportedRange::Ref& range, std::uint64_t offset) {
  const auto import = std::make_shared<Import>(key.first, range, range->base() + offset, ++last_id_);
  by_address_[import->address] = import;
  by_handle_[key] = import;
  return import->address;
}

bool Imports::has_any_in(CUdeviceptr start, std::uint64_t bytes) const {
  const auto after = by_address_.lower_bound(start + bytes);
  return after != by_address_.begin() &&
         std::prev(after)->first + std::prev(after)->second->handle.bytes > start;
}

void Imports::stop_sharing(const ImportedRange& range) {
  const auto known = by_chunk_.find({range.handle.server, range.ends[0].serial, range.owner()});
  if (known != by_chunk_.end() && known->second.get() == &range) by_chunk_.erase(known);
}

bool Imports::close(const Import::Ref& import) {
  const ImportedRange& range = *import->range;
  const std::lock_guard lock(mutex_);
  if (import->opens == 0) return false;
  if (--import->opens > 0) return true;
  by_handle_.erase({import->handle, range.owner()->device()});
  by_address_.erase(import->address);
  if (has_any_in(range.base(), range.bytes())) return true;
  stop_sharing(range);
  return addresses_.remove(range);
}

void Imports::context_ended(const work::Context& ended) {
  const std::lock_guard lock(mutex_);
  std::erase_if(by_handle_, [&](const auto& entry) {
    if (entry.second->range->owner() == &ended) entry.second->opens = 0;
    return entry.second->opens == 0;
  });
  std::erase_if(by_address_, [](const auto& entry) { return entry.second->opens == 0; });
  std::erase_if(by_chunk_, [&](const auto& entry) { return entry.second->owner() == &ended; });
}

Import::Ref Imports::around(CUdeviceptr address) {
  const std::lock_guard lock(mutex_);
  return has_any_in(address, 1) ? std::prev(by_address_.upper_bound(address))->second : nullptr;
}

std::vector<Import::Ref> Imports::retire(const ImportedRange& range) {
  std::vector<Import::Ref> open;
  const std::lock_guard lock(mutex_);
  stop_sharing(range);
  for (auto next = by_address_.lower_bound(range.base());
       next != by_address_.end() && next->second->range.get() == &range; ++next)
    open.push_back(next->second);
  return open;
}

}  // namespace hbmshim::memory
