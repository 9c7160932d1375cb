#include "tracer/record/tensors.h"

namespace hbmshim::trace {

KindRules::Site& Tensors::enter(const Journal::Lock& lock, const Origin& origin, FunctionRef<Clues()> clues) {
  KindRules::Site& site =
      sites_[site_by_stacks_.find_or(std::uint64_t{origin.native} << 32 | origin.python, [&] {
        sites_.push_back({clues()});
        return sites_.size() - 1;
      })];
  const auto relabelled = [&](const KindRules::Subject& subject, TensorKind before) {
    const auto& tensor = static_cast<const Live&>(subject);
    sums_[tensor.device][before] -= tensor.bytes;
    sums_[tensor.device][tensor.kind] += tensor.bytes;
    lock.write(Relabel{count_ - tensor.number, tensor.kind});
  };
  if (rules_.enter(site.clues, relabelled)) lock.write(Step{});
  return site;
}

void Tensors::allocated(const Journal::Lock& lock, std::uint64_t address, Tensor record,
                        KindRules::Site& site) {
  freed(lock, address);
  analysis::ByKind& sums = sums_[record.device];
  if (free_slots_.empty()) {
    slots_.emplace_back();
    free_slots_.push_back(slots_.size() - 1);
  }
  Live& tensor = slots_[slot_by_address_.find_or(address, [&] { return free_slots_.back(); })];
  free_slots_.pop_back();
  tensor = {{record.bytes, &site}, ++count_, record.origin, record.device};
  try {
    rules_.born(tensor);
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): its kind then stays as first guessed
  }
  record.kind = tensor.kind;
  sums[tensor.kind] += tensor.bytes;
  lock.write(record);
}

bool Tensors::freed(const Journal::Lock& lock, std::uint64_t address) {
  const std::optional<std::uint32_t> slot = slot_by_address_.take(address);
  if (!slot) return false;
  Live& tensor = slots_[*slot];
  sums_[tensor.device][tensor.kind] -= tensor.bytes;
  lock.write(TensorFree{count_ - std::exchange(tensor.number, 0)});
  rules_.gone(tensor);
  free_slots_.push_back(*slot);
  return true;
}

void Tensors::for_each(FunctionRef<void(const Live&)> visit) const {
  for (const Live& tensor : slots_) {
    if (tensor.number != 0) visit(tensor);
  }
}

}  // namespace hbmshim::trace
