#include "shim/memory/imports.h"

#include "shim/driver/api.h"
#include "shim/sharing/ipc_client.h"

namespace hbmshim::memory {

CUresult ImportedRange::map() {
  HBMSHIM_TRY(chunks.open(handle, owner()->device(), offset_));
  base_ = chunks.base();
  bytes_ = chunks.bytes();
  // A peer user that is no peer of the exporter's device could not reach the driver's import either.
  for (const auto& user : owner()->peer_users()) {
    if (user.has_enabled_access) chunks.allow_peer(user.context->device());
  }
  return CUDA_SUCCESS;
}

bool ImportedRange::holds(const sharing::IpcHandle& other) const {
  const std::uint64_t offset = address_of(other) - base_;
  return other.has_issuer_of(handle) && offset < bytes_ && other.bytes > 0 && other.bytes <= bytes_ - offset;
}

CUresult Imports::open(const sharing::IpcHandle& handle, work::Context& owner, CUdeviceptr& address) {
  const Key key{handle, owner.device()};
  ImportedRange::Ref range;  // if it is not needed after all, it is unmapped without the lock
  std::unique_lock lock(mutex_);
  if (const auto result = open_in_place(key, handle.chunk, owner, address)) return *result;
  lock.unlock();

  sharing::Whereabouts found;
  HBMSHIM_TRY(sharing::find_block(handle, found));
  const std::uint64_t chunk = found.is_in_one_chunk() ? found.first.serial : 0;
  lock.lock();
  if (const auto result = open_in_place(key, chunk, owner, address)) return *result;
  lock.unlock();

  range = std::make_shared<ImportedRange>(handle, found, owner);
  HBMSHIM_TRY(range->map());
  lock.lock();
  if (const auto result = open_in_place(key, chunk, owner, address)) return *result;
  addresses_.add(range);
  if (chunk != 0) by_chunk_[{handle.server, chunk, &owner}] = range;
  address = add(key, range);
  return CUDA_SUCCESS;
}

std::optional<CUresult> Imports::open_in_place(const Key& key, std::uint64_t chunk,
                                               const work::Context& owner, CUdeviceptr& address) {
  if (const auto open = by_handle_.find(key); open != by_handle_.end()) {
    if (open->second->range->owner() != &owner) return CUDA_ERROR_INVALID_HANDLE;
    ++open->second->opens;
    address = open->second->address;
    return CUDA_SUCCESS;
  }
  const sharing::IpcHandle& handle = key.first;
  const auto mapped = by_chunk_.find({handle.server, chunk, &owner});
  // A block that was freed while open keeps its addresses, and its successor must get others.
  if (mapped == by_chunk_.end() || !mapped->second->holds(handle) ||
      has_any_in(mapped->second->address_of(handle), handle.bytes))
    return std::nullopt;
  address = add(key, mapped->second);
  return CUDA_SUCCESS;
}

CUdeviceptr Imports::add(const Key& key, const ImportedRange::Ref& range) {
  const auto import = std::make_shared<Import>(key.first, range, range->address_of(key.first), ++last_id_);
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
