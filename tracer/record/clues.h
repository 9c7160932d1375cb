// What a tensor's stack says about its kind.
#pragma once

#include <span>

#include "tracer/format/tensors.h"

namespace hbmshim::trace {

// The part of a training step that is under way.
enum class Pass : std::uint8_t { kNone, kForward, kBackward, kOptimizer };

struct Clues {
  // Who makes the tensor: the innermost frame that tells. A backward pass can run a model or an optimizer,
  // and Lightning runs both passes inside the optimizer's step.
  enum class Maker : std::uint8_t {
    kUnknown,
    kModule,    // outside a call: its constructor, `to` or `from_pretrained`
    kGatherer,  // FSDP, of whole weights
    kModel,
    kLoss,  // or other code of a step around the model
    kOptimizer,
    kOptimizerStart,  // which makes nothing but state
    kWorkspace,
    kDdp,
    kLoader,
  };

  Maker maker = Maker::kUnknown;
  bool in_backward = false;
  bool is_of_autograd_thread = false;  // which runs nothing but backward passes
  // Hashes of the classes of the innermost `__init__` and `forward` outside PyTorch; 0 if there is none.
  std::uint64_t constructs = 0;
  std::uint64_t runs = 0;

  [[nodiscard]] Pass pass() const;
  [[nodiscard]] bool is_for_activation() const {
    return maker == Maker::kModel || maker == Maker::kLoss || (maker == Maker::kUnknown && in_backward);
  }
};

// Takes the frames innermost first.
Clues clues_in(std::span<const PythonFrame* const> frames);

}  // namespace hbmshim::trace
