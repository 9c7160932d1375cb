#include "shim/runtime/imports.h"

#include "shim/runtime/device.h"
#include "shim/work/context.h"

namespace hbmshim::runtime {

Imports::Ref Imports::around(CUdeviceptr address) const {
  if (!any_) return nullptr;
  const std::lock_guard lock(mutex_);
  const auto after = by_reservation_.upper_bound(address);
  if (after == by_reservation_.begin()) return nullptr;
  const auto& [start, import] = *std::prev(after);
  return address - start < import->block.reserved_bytes() ? import : nullptr;
}

std::vector<Imports::Ref> Imports::of(const Context& owner) const {
  const std::lock_guard lock(mutex_);
  std::vector<Ref> imports;
  for (const auto& [start, import] : by_reservation_) {
    if (import->owner == &owner) imports.push_back(import);
  }
  return imports;
}

Imports::Ref Imports::open(const sharing::IpcHandle& handle, const Context& owner, const Ref& fresh) {
  const Key key{handle, owner.device().ordinal()};
  const std::lock_guard lock(mutex_);
  if (const auto known = by_handle_.find(key); known != by_handle_.end()) {
    if (known->second->owner == &owner) ++known->second->opens;
    return known->second;
  }
  if (fresh == nullptr) return nullptr;
  fresh->id = ++last_id_;
  fresh->opens = 1;
  by_reservation_.emplace(fresh->block.reservation(), fresh);
  by_handle_.emplace(key, fresh);
  any_ = true;
  return fresh;
}

bool Imports::close(const Ref& import) {
  const std::lock_guard lock(mutex_);
  if (import->opens == 0) return false;
  if (--import->opens == 0) erase(*import);
  return true;
}

void Imports::context_ended(const Context& context) {
  const std::vector<Ref> imports = of(context);
  const std::lock_guard lock(mutex_);
  for (const Ref& import : imports) {
    if (std::exchange(import->opens, 0) > 0) erase(*import);
  }
}

void Imports::erase(const Import& import) {
  by_reservation_.erase(import.block.reservation());
  by_handle_.erase({import.handle, import.owner->device().ordinal()});
  any_ = !by_reservation_.empty();
}

}  // namespace hbmshim::runtime
