// The part of the Recorder that follows caches and their tensors.
#include "tracer/record/recorder.h"

namespace hbmshim::trace {

void Recorder::note_cache(const Journal::Lock& lock, Id native) {
  if (caches_.insert(native).second) lock.write(Cache{native});
}

bool Recorder::note_if_cache(const Journal::Lock& lock, Id native) {
  const bool is_pytorchs = pytorch_reports_ && native_.known(native, lock).is_pytorchs_cache;
  if (is_pytorchs) note_cache(lock, native);
  return is_pytorchs;
}

KindRules::Site& Recorder::enter(const Journal::Lock& lock, const Origin& origin) {
  // The Python frames of a hook do not say that a backward pass has called it.
  [[gnu::tls_model("initial-exec")]] static constinit thread_local bool is_autograd_thread = false;
  KindRules::Site& site = tensors_.enter(lock, origin, [&] {
    const NativeStacks::Known& native = native_.known(origin.native, lock);
    Clues clues = python_.clues(origin.python, lock);
    clues.is_of_autograd_thread &= native.backward != nullptr;
    clues.in_backward |= native.backward != nullptr || is_autograd_thread;
    if (native.is_for_workspace) clues.maker = Clues::Maker::kWorkspace;
    return clues;
  });
  is_autograd_thread |= site.clues.is_of_autograd_thread;
  return site;
}

void Recorder::tensor_allocated(std::uint64_t address, const Tensor& tensor) {
  const Journal::Lock lock(journal_);
  if (!std::exchange(pytorch_reports_, true)) {
    for (const auto& [key, live] : live_) note_if_cache(lock, live.origin.native);
  }
  tensors_.allocated(lock, address, tensor, enter(lock, tensor.origin));
}

void Recorder::raised(Raised record) {
  const Journal::Lock lock(journal_);
  record.for_activation = enter(lock, record.origin).clues.is_for_activation();
  lock.write(record);
}

bool Recorder::block_allocated(std::uint64_t address, Tensor block, std::span<const Key> segments) {
  const Journal::Lock lock(journal_);
  bool is_inside = false;
  for (const Key& key : segments) {
    const auto entry = live_.find(key);
    if (entry == live_.end() || entry->second.device == kHost ||
        note_if_cache(lock, entry->second.origin.native))
      continue;
    note_cache(lock, entry->second.origin.native);
    block.device = entry->second.device;
    is_inside = true;
  }
  if (!is_inside) return false;
  blocks_.insert(address);
  tensors_.allocated(lock, address, block, enter(lock, block.origin));
  return true;
}

bool Recorder::block_freed(std::uint64_t address) {
  const Journal::Lock lock(journal_);
  return blocks_.erase(address) > 0 && tensors_.freed(lock, address);
}

analysis::CardUse Recorder::card_use(const Sample& sample, std::uint64_t pool_on_card) {
  const Journal::Lock lock(journal_);
  std::vector<analysis::Held> held;
  for (const auto& [key, amount] : sums_) {
    const auto [device, native, route] = key;
    if (device == sample.device && amount.blocks > 0)
      held.push_back({native_.library_of(native, lock), route, caches_.contains(native), amount});
  }
  return analysis::card_use(sample, pool_on_card, held, tensors_.on(sample.device));
}

}  // namespace hbmshim::trace
