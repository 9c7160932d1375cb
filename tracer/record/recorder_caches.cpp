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
  return tensors_.enter(lock, origin, [&] {
    const NativeStacks::Known& native = native_.known(origin.native, lock);
    Clues clues = python_.clues(origin.python, lock);
    clues.in_backward |= native.backward != nullptr;
    if (native.is_for_workspace) clues.maker = Clues::Maker::kWorkspace;
    return clues;
  });
}

void Recorder::tensor_allocated(std::uint64_t address, const Tensor& tensor) {
  const Journal::Lock lock(journal_);
  if (!std::exchange(pytorch_reports_, true)) {
    for (const auto& [key, live] : live_) note_if_cache(lock, live.origin.native);
  }
  tensors_.allocated(lock, address, tensor, enter(lock, tensor.origin));
}

void Recorder::raised(const Raised& record) {
  const Journal::Lock lock(journal_);
  enter(lock, record.origin);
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
    is_inside = others_report_ = true;
  }
  if (is_inside) tensors_.allocated(lock, address, block, enter(lock, block.origin));
  return is_inside;
}

// A sub-allocator's first block in a tensor of PyTorch's has that tensor's address.
bool Recorder::block_freed(std::uint64_t address) {
  const Journal::Lock lock(journal_);
  const Tensors::Live* block = tensors_.find(address);
  return block != nullptr && !native_.known(block->origin.native, lock).is_pytorchs_cache &&
         tensors_.freed(lock, address);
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
