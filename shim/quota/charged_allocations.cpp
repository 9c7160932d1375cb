#include "shim/quota/charged_allocations.h"

#include <bit>

#include "shim/heap/geometry.h"

namespace hbmshim::runtime {

void ChargedAllocations::add(const Name& name, Entry entry) {
  const std::lock_guard lock(mutex_);
  ever_had_any_ = true;
  entries_.emplace(name, std::move(entry));
}

ChargedAllocation::Ref ChargedAllocations::find(const Name& name) const {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(name);
  return found != entries_.end() ? found->second.holding : nullptr;
}

ChargedAllocations::Entries ChargedAllocations::take(const Name& name) {
  Entries taken;
  const std::lock_guard lock(mutex_);
  taken.insert(entries_.extract(name));
  return taken;
}

ChargedAllocations::Entries ChargedAllocations::take_mappings(CUdeviceptr address, std::uint64_t bytes) {
  Entries taken;
  const std::lock_guard lock(mutex_);
  auto next = entries_.lower_bound({Kind::kMapping, address});  // mappings are the last kind
  while (next != entries_.end() && next->first.value - address < bytes)
    taken.insert(entries_.extract(next++));
  return taken;
}

void ChargedAllocations::put_back(Entries entries) {
  const std::lock_guard lock(mutex_);
  entries_.merge(entries);
}

void ChargedAllocations::context_ended(const Context& context) {
  const std::lock_guard lock(mutex_);
  std::erase_if(entries_, [&](const auto& entry) { return entry.second.owner == &context; });
}

ChargedAllocation::Ref ChargedAllocations::page_of(CUdeviceptr address, quota::Account& account,
                                                   quota::Charge& charge) {
  const std::lock_guard lock(mutex_);
  const auto [known, is_new] = pages_.try_emplace(address / heap::kPage);
  ChargedAllocation::Ref page = known->second.lock();
  if (page == nullptr)
    known->second = page =
        std::make_shared<ChargedAllocation>(&account, charge, quota::Category::kFixed, heap::kPage);
  // Pages that are gone are swept whenever the table has doubled.
  if (is_new && std::has_single_bit(pages_.size())) {
    std::erase_if(pages_, [](const auto& entry) { return entry.second.expired(); });
  }
  return page;
}

}  // namespace hbmshim::runtime
