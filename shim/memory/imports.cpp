#include "shim/memory/imports.h"

#include "shim/driver/api.h"

namespace hbmshim::memory {

CUresult Import::map() {
  HBMSHIM_TRY(block.open(handle, owner()->device()));
  base_ = block.reservation();
  bytes_ = block.reserved_bytes();
  // A peer user that is no peer of the exporter's device could not reach the driver's import either.
  for (const auto& user : owner()->peer_users()) block.allow_peer(user.context->device());
  return CUDA_SUCCESS;
}

Import::Ref Imports::open(const sharing::IpcHandle& handle, const work::Context& owner,
                          const Import::Ref& fresh) {
  const Key key{handle, owner.device()};
  const std::lock_guard lock(mutex_);
  if (const auto known = by_handle_.find(key); known != by_handle_.end()) {
    if (known->second->owner() == &owner) ++known->second->opens;
    return known->second;
  }
  if (fresh == nullptr) return nullptr;
  fresh->id = ++last_id_;
  fresh->opens = 1;
  addresses_.add(fresh);
  by_handle_.emplace(key, fresh);
  return fresh;
}

bool Imports::close(const Import::Ref& import) {
  const std::lock_guard lock(mutex_);
  if (import->opens == 0) return false;
  if (--import->opens > 0) return true;
  by_handle_.erase({import->handle, import->owner()->device()});
  return addresses_.remove(*import);
}

void Imports::context_ended(const work::Context& ended) {
  const std::lock_guard lock(mutex_);
  std::erase_if(by_handle_, [&](const auto& entry) {
    if (entry.second->owner() == &ended) entry.second->opens = 0;
    return entry.second->opens == 0;
  });
}

}  // namespace hbmshim::memory
