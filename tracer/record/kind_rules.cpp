#include "tracer/record/kind_rules.h"

#include <algorithm>
#include <utility>

#include "shim/base/units.h"

namespace hbmshim::trace {
namespace {

using Maker = Clues::Maker;
using Subject = KindRules::Subject;

// PyTorch hands out a large free block whole if no more than this would be left of it.
constexpr std::uint64_t kUnsplitBytes = kMiB;
// A size without a vacancy has one again in the next step, unless sizes keep changing.
constexpr std::size_t kMostSizesKept = 256;

void enlist(Subject& tensor, std::vector<Subject*>& list) {
  list.push_back(&tensor);
  tensor.list = &list;
  tensor.place = list.size() - 1;
}

void delist(Subject& tensor) {
  std::vector<Subject*>& list = *std::exchange(tensor.list, nullptr);
  (list[tensor.place] = list.back())->place = tensor.place;
  list.pop_back();
}

bool is_optimizers(const Clues& clues) {
  return clues.maker == Maker::kOptimizer || clues.maker == Maker::kOptimizerStart;
}

}  // namespace

bool KindRules::enter(const Clues& clues, Relabelled relabelled) {
  if (clues.runs != 0 && model_classes_.insert(clues.runs).second) adopt(clues.runs, relabelled);
  const Pass pass = clues.pass();
  if (pass == Pass::kNone) return false;
  for (Site* site : last_deaths_) {
    site->may_have_lasted |= pass != pass_;
    site->is_listed = false;
  }
  last_deaths_.clear();
  if (std::exchange(pass_, pass) == pass) return false;
  ++passes_;
  end_pass(relabelled);
  return pass == Pass::kForward;
}

void KindRules::born(Subject& tensor) {
  using enum TensorKind;
  Site& site = *tensor.site;
  if (site.first_pass == 0) site.first_pass = passes_;
  const Clues& clues = site.clues;
  if (clues.maker == Maker::kWorkspace) {
    tensor.kind = kWorkspace;
  } else if (clues.maker == Maker::kDdp) {
    tensor.kind = kBuckets;
  } else if (clues.maker == Maker::kLoader) {
    tensor.kind = kLoaded;
  } else if (is_optimizers(clues)) {
    tensor.kind = clues.maker == Maker::kOptimizerStart || site.has_lasted ? kOptimizerState : kOther;
    enlist(tensor, of_pass_);
  } else if (clues.in_backward && clues.maker != Maker::kGatherer) {
    const bool may_last = site.has_lasted || ((site.may_have_lasted || site.first_pass == passes_) &&
                                              clues.maker != Maker::kModel);
    tensor.kind = may_last && take_vacancy(tensor.bytes) ? kGradients : kActivations;
    enlist(tensor, of_pass_);
  } else if (clues.maker == Maker::kModel || clues.maker == Maker::kLoss) {
    tensor.kind = kActivations;
  } else if (clues.maker == Maker::kModule || clues.maker == Maker::kGatherer ||
             model_classes_.contains(clues.constructs)) {
    tensor.kind = kWeights;
    ++vacancies_[tensor.bytes];
  } else if (clues.constructs != 0) {
    enlist(tensor, of_constructors_);
  }
}

void KindRules::gone(Subject& tensor) {
  const bool is_of_pass = tensor.list == &of_pass_;
  if (tensor.list != nullptr) delist(tensor);
  if (is_of_pass && !std::exchange(tensor.site->is_listed, true)) last_deaths_.push_back(tensor.site);
  if (tensor.kind == TensorKind::kGradients) ++vacancies_[tensor.bytes];
  if (tensor.kind == TensorKind::kWeights) take_vacancy(tensor.bytes);
}

void KindRules::end_pass(Relabelled relabelled) {
  while (!of_pass_.empty()) {
    Subject& tensor = *of_pass_.back();
    delist(tensor);
    tensor.site->has_lasted = true;
    const TensorKind kind =
        is_optimizers(tensor.site->clues) ? TensorKind::kOptimizerState : TensorKind::kGradients;
    if (tensor.kind == kind) continue;
    if (kind == TensorKind::kGradients) take_vacancy(tensor.bytes);
    relabelled(tensor, std::exchange(tensor.kind, kind));
  }
}

// A model's own nn.Parameter passes no frame of PyTorch's when it is made.
void KindRules::adopt(std::uint64_t model_class, Relabelled relabelled) {
  for (std::size_t place = of_constructors_.size(); place-- > 0;) {
    Subject& tensor = *of_constructors_[place];
    if (tensor.site->clues.constructs != model_class) continue;
    delist(tensor);
    ++vacancies_[tensor.bytes];
    relabelled(tensor, std::exchange(tensor.kind, TensorKind::kWeights));
  }
}

bool KindRules::take_vacancy(std::uint64_t bytes) {
  const std::uint64_t slack = bytes > kUnsplitBytes ? kUnsplitBytes : 0;
  auto vacancy = vacancies_.find(bytes);
  if (vacancy == vacancies_.end() || vacancy->second == 0) {
    const auto end = vacancies_.upper_bound(bytes + slack);
    const auto start = slack > 0 ? vacancies_.lower_bound(std::max(bytes - slack, slack + 1)) : end;
    vacancy = std::find_if(start, end, [](const auto& size) { return size.second > 0; });
    if (vacancy == end) return false;
  }
  if (--vacancy->second == 0 && vacancies_.size() > kMostSizesKept) vacancies_.erase(vacancy);
  return true;
}

}  // namespace hbmshim::trace
