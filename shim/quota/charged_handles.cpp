#include "shim/quota/charged_handles.h"

namespace hbmshim::quota {

void ChargedHandles::add(const Name& name, ChargedAllocation::Ref charge, const void* owner) {
  const std::lock_guard lock(mutex_);
  entries_.emplace(name, Entry{std::move(charge), owner});
}

ChargedAllocation::Ref ChargedHandles::find(const Name& name) const {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(name);
  return found != entries_.end() ? found->second.charge : nullptr;
}

// The entry is taken out first: as soon as the driver has freed a handle, another thread can get the same.
CUresult ChargedHandles::release(const Name& name, FunctionRef<CUresult()> call) {
  std::unique_lock lock(mutex_);
  auto entry = entries_.extract(name);
  lock.unlock();
  if (entry.empty()) return call();
  const Freeing freeing(entry.mapped().charge->account());
  const CUresult result = call();
  if (result != CUDA_SUCCESS) add(name, entry.mapped().charge, entry.mapped().owner);
  entry = {};
  return result;
}

void ChargedHandles::context_ended(const void* owner) {
  const std::lock_guard lock(mutex_);
  std::erase_if(entries_, [&](const auto& entry) { return entry.second.owner == owner; });
}

}  // namespace hbmshim::quota
