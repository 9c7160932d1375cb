// The live tensors of the caches that report them, and their records.
#pragma once

#include <map>
#include <unordered_map>

#include "tracer/holdings/card_use.h"
#include "tracer/record/journal.h"
#include "tracer/record/kind_rules.h"

namespace hbmshim::trace {

// The journal's lock guards it.
class Tensors {
 public:
  struct Live : KindRules::Subject {
    std::uint64_t number = 0;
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
  void free_within(const Journal::Lock& lock, std::uint64_t start, std::uint64_t bytes);

  [[nodiscard]] const analysis::ByKind& on(std::int32_t device) { return sums_[device]; }
  [[nodiscard]] const std::unordered_map<std::uint64_t, Live>& live() const { return live_; }

 private:
  void end(const Journal::Lock& lock, Live& tensor);

  KindRules rules_;
  std::uint64_t count_ = 0;
  std::unordered_map<std::uint64_t, Live> live_;              // by address
  std::unordered_map<std::uint64_t, KindRules::Site> sites_;  // by the ids of both stacks
  std::map<std::int32_t, analysis::ByKind> sums_;
};

}  // namespace hbmshim::trace
