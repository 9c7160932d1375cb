// The live tensors of the caches that report them, and their records.
#pragma once

#include <deque>
#include <map>

#include "shim/base/flat_index.h"
#include "tracer/holdings/card_use.h"
#include "tracer/record/journal.h"
#include "tracer/record/kind_rules.h"

namespace hbmshim::trace {

// The journal's lock guards it. PyTorch's own work empties the processor's caches between two calls, so the
// tables are flat, and a steady program causes no malloc.
class Tensors {
 public:
  struct Live : KindRules::Subject {
    std::uint64_t number = 0;  // 0 in a slot that is free
    Origin origin;
    std::int32_t device = 0;
  };

  // Notes that a tensor is asked for, which may end a pass. `clues` is called once for each stack.
  KindRules::Site& enter(const Journal::Lock& lock, const Origin& origin, FunctionRef<Clues()> clues);
  // The record's kind is not yet set. Whatever is alive at the address
  // is recorded as freed first.
  void allocated(const Journal::Lock& lock, std::uint64_t address, Tensor record, KindRules::Site& site);
  // False if none is alive there.
  bool freed(const Journal::Lock& lock, std::uint64_t address);

  [[nodiscard]] const analysis::ByKind& on(std::int32_t device) { return sums_[device]; }
  void for_each(FunctionRef<void(const Live&)> visit) const;

 private:
  KindRules rules_;
  std::uint64_t count_ = 0;
  std::deque<Live> slots_;
  std::vector<std::uint32_t> free_slots_;
  FlatIndex slot_by_address_;
  std::deque<KindRules::Site> sites_;
  FlatIndex site_by_stacks_;
  std::map<std::int32_t, analysis::ByKind> sums_;
};

}  // namespace hbmshim::trace
