#include "tracer/record/tensors.h"

namespace hbmshim::trace {

KindRules::Site& Tensors::enter(const Journal::Lock& lock, const Origin& origin, FunctionRef<Clues()> clues) {
  const auto [site, is_new] = sites_.try_emplace(std::uint64_t{origin.native} << 32 | origin.python);
  if (is_new) site->second.clues = clues();
  const auto relabelled = [&](const KindRules::Subject& subject, TensorKind before) {
    const auto& tensor = static_cast<const Live&>(subject);
    sums_[tensor.device][before] -= tensor.bytes;
    sums_[tensor.device][tensor.kind] += tensor.bytes;
    lock.write(Relabel{count_ - tensor.number, tensor.kind});
  };
  if (rules_.enter(site->second.clues, relabelled)) lock.write(Step{});
  return site->second;
}

void Tensors::allocated(const Journal::Lock& lock, std::uint64_t address, Tensor record,
                        KindRules::Site& site) {
  freed(lock, address);
  analysis::ByKind& sums = sums_[record.device];
  Live& tensor = live_[address] = {{record.bytes, &site}, count_ + 1, record.origin, record.device};
  try {
    rules_.born(tensor);
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): its kind then stays as first guessed
  }
  ++count_;
  record.kind = tensor.kind;
  sums[tensor.kind] += tensor.bytes;
  lock.write(record);
}

bool Tensors::freed(const Journal::Lock& lock, std::uint64_t address) {
  auto node = live_.extract(address);
  if (node) end(lock, node.mapped());
  return !node.empty();
}

void Tensors::free_within(const Journal::Lock& lock, std::uint64_t start, std::uint64_t bytes) {
  for (auto next = live_.begin(); next != live_.end();) {
    const auto entry = next++;
    if (entry->first - start < bytes) end(lock, live_.extract(entry).mapped());
  }
}

void Tensors::end(const Journal::Lock& lock, Live& tensor) {
  sums_[tensor.device][tensor.kind] -= tensor.bytes;
  lock.write(TensorFree{count_ - tensor.number});
  rules_.gone(tensor);
}

}  // namespace hbmshim::trace
