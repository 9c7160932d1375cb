// Infers each tensor's kind from its stack, and corrects that by its lifetime.
#pragma once

#include <map>
#include <unordered_set>

#include "shim/base/function_ref.h"
#include "tracer/record/clues.h"

namespace hbmshim::trace {

// What outlives a backward pass is a gradient, and what outlives an optimizer's step is its state. Memory can
// run out before either has ended, so a tensor of a backward pass counts as a gradient at once if a weight of
// its size lacks one. It never looks ahead, so that the log and a report agree. Not thread-safe.
class KindRules {
 public:
  // One stack, and what its tensors have done so far.
  struct Site {
    Clues clues;
    bool has_lasted = false;
    // One was alive at the last allocation of its pass. Plain SGD allocates nothing, so its gradients are
    // gone by the time that the next pass shows.
    bool may_have_lasted = false;
    std::uint64_t first_pass = 0;
    bool is_listed = false;  // in last_deaths_
  };

  // One tensor. It must stay at its address from `born` to `gone`.
  struct Subject {
    std::uint64_t bytes = 0;
    Site* site = nullptr;
    TensorKind kind = TensorKind::kOther;
    std::vector<Subject*>* list = nullptr;  // while its kind is in doubt
    std::size_t place = 0;
  };

  // Is told of a subject whose kind has changed, and of the kind that it had.
  using Relabelled = FunctionRef<void(const Subject&, TensorKind)>;

  // Before `born`. Returns whether a step begins.
  bool enter(const Clues& clues, Relabelled relabelled);
  // Sets the kind.
  void born(Subject& tensor);
  void gone(Subject& tensor);

 private:
  void end_pass(Relabelled relabelled);
  void adopt(std::uint64_t model_class, Relabelled relabelled);
  bool take_vacancy(std::uint64_t bytes);

  Pass pass_ = Pass::kNone;
  std::uint64_t passes_ = 0;
  std::vector<Subject*> of_pass_;
  std::vector<Subject*> of_constructors_;  // whose class has not run as a model
  std::unordered_set<std::uint64_t> model_classes_;
  std::vector<Site*> last_deaths_;                    // since the backward pass last made a tensor
  std::map<std::uint64_t, std::uint64_t> vacancies_;  // how many weights of each size have no gradient
};

}  // namespace hbmshim::trace
