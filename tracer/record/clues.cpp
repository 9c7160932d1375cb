#include "tracer/record/clues.h"

#include <algorithm>
#include <utility>

#include "shim/base/hash.h"
#include "tracer/holdings/libraries.h"

namespace hbmshim::trace {
namespace {

using analysis::contains_any;

// Before Python 3.11 a function's name lacks its class, and the file then stands for that.
struct Method {
  explicit Method(const PythonFrame& frame)
      : file(frame.file),
        name(std::string_view(frame.function).substr(frame.function.rfind('.') + 1)),
        owner(frame.function.data(), name.data()) {}

  [[nodiscard]] bool is(analysis::Words names) const { return std::ranges::count(names, name) > 0; }
  [[nodiscard]] bool is_in(analysis::Words paths) const { return contains_any(file, paths); }
  [[nodiscard]] std::uint64_t owner_hash() const { return Hash().add(file).add(owner).value(); }

  std::string_view file;
  std::string_view name;
  std::string_view owner;
};

bool builds_module(const Method& method) {
  return method.is({"from_pretrained"}) ||
         method.is_in({"/torch/nn/modules/", "/torch/nn/parameter.py", "/torch/distributed/fsdp/",
                       "/transformers/core_model_loading.py", "/accelerate/utils/modeling.py"});
}

}  // namespace

Pass Clues::pass() const {
  if (in_backward) return Pass::kBackward;
  if (maker == Maker::kOptimizer || maker == Maker::kOptimizerStart) return Pass::kOptimizer;
  return maker == Maker::kModel ? Pass::kForward : Pass::kNone;
}

Clues clues_in(std::span<const PythonFrame* const> frames) {
  using enum Clues::Maker;
  Clues clues;
  Clues::Maker weak = kUnknown;  // holds unless a frame further out tells more
  bool is_decided = false;
  const auto decide = [&](Clues::Maker maker) {
    if (!std::exchange(is_decided, true)) clues.maker = maker;
  };
  if (!frames.empty() && Method(*frames.front()).is_in({"/torch/nn/parallel/distributed.py"})) decide(kDdp);
  for (const PythonFrame* frame : frames) {
    const Method method(*frame);
    const bool is_pytorchs = method.is_in({"/torch/nn/", "/torch/utils/", "/torch/autograd/"});
    if (clues.constructs == 0 && method.is({"__init__"}) && !is_pytorchs)
      clues.constructs = method.owner_hash();
    if (clues.runs == 0 && method.is({"forward"}) && !is_pytorchs) clues.runs = method.owner_hash();

    if (method.is({"backward", "_engine_run_backward", "unpack_hook"})) {
      clues.in_backward = true;
      decide(kUnknown);
    } else if (method.is({"unshard", "wait_for_unshard"}) && builds_module(method)) {
      decide(kGatherer);
    } else if (method.is({"forward", "_call_impl"})) {
      decide(kModel);
    } else if (method.is({"training_step", "compute_loss"}) || method.name.ends_with("closure")) {
      decide(kLoss);
    } else if (method.is_in({"/torch/optim/"}) && !method.is_in({"/swa_utils.py"})) {
      decide(method.is({"_init_group"}) ? kOptimizerStart : kOptimizer);
    } else if (method.is_in({"/torch/serialization.py"})) {
      weak = kLoader;
    } else if (weak == kLoader && contains_any(method.name, {"load_optimizer"})) {
      decide(kOptimizerStart);
    } else if (builds_module(method)) {
      weak = kModule;
    } else if (weak == kUnknown && method.is_in({"/torch/nn/functional.py"})) {
      weak = kLoss;
    }
  }
  decide(weak);
  return clues;
}

}  // namespace hbmshim::trace
