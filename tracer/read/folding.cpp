#include "tracer/read/folding.h"

#include <algorithm>

#include "tracer/read/function_names.h"
#include "tracer/read/roles.h"

namespace hbmshim::analysis {
namespace {

std::vector<FrameId> without_plumbing(const std::vector<FrameId>& all, const std::vector<Frame>& frames) {
  const bool has_python = frames[all.back()].python;
  bool in_interpreter = false;
  std::vector<FrameId> kept;
  for (const FrameId id : all) {
    const Frame& frame = frames[id];
    in_interpreter = has_python && !frame.python && (in_interpreter || is_interpreter(frame));
    if (!in_interpreter && frame.role != Role::kPlumbing) kept.push_back(id);
  }
  if (kept.empty()) kept.push_back(all.front());
  return kept;
}

// Sets the library, and returns how many frames belong to one that is linked statically. Those look like the
// user's own but for the name of the outermost.
std::size_t find_library(Stack& stack, const std::vector<Frame>& frames) {
  const std::string& module = frames[stack.folded.front()].module;
  const bool native = !module.empty() && frames[stack.folded.front()].role != Role::kPlumbing;
  stack.library = native ? library_of_module(module) : kProgram;
  std::size_t linked = 0;
  for (std::size_t index = 0; native && index < stack.folded.size(); ++index) {
    const Frame& frame = frames[stack.folded[index]];
    if (frame.module != module) break;
    const std::string_view library = frame.file.empty() ? library_of_entry_point(frame.function) : "";
    if (library.empty()) continue;
    if (linked == 0) stack.library = library;
    linked = index + 1;
  }
  return linked;
}

bool is_autograd(const Frame& frame) { return frame.function.starts_with("torch::autograd::"); }

// `linked` frames belong to a library that is linked statically.
void find_own(Stack& stack, const std::vector<Frame>& frames, std::size_t linked) {
  // The innermost frame that passes the earliest test.
  using Test = bool (*)(const Frame&);
  constexpr Test kBestFirst[] = {
      [](const Frame& frame) { return frame.python && frame.role == Role::kUser; },
      [](const Frame& frame) { return frame.role == Role::kUser; },
      [](const Frame& frame) { return frame.python && !is_framework(frame); },  // an installed application
      [](const Frame& frame) { return frame.python; },
      // On PyTorch's backward threads this names the operation, where the innermost is always the allocator.
      [](const Frame& frame) { return is_autograd(frame) && bare_name(frame.function).ends_with("::apply"); },
      is_autograd, [](const Frame& frame) { return !frame.function.empty(); }};
  for (const Test test : kBestFirst) {
    for (stack.own = linked; stack.own < stack.folded.size(); ++stack.own) {
      if (test(frames[stack.folded[stack.own]])) return;
    }
  }
  stack.own = linked > 0 ? linked - 1 : 0;
}

// LlamaMLP.forward says more than the Linear.forward that it calls, and Adam.step more than its callers.
void find_inner(Stack& stack, const std::vector<Frame>& frames) {
  using Test = bool (*)(const Frame&);
  constexpr Test kBestFirst[] = {
      [](const Frame& frame) { return !is_framework(frame) || contains_any(frame.file, {"/torch/optim/"}); },
      [](const Frame& frame) { return contains_any(frame.file, {"/torch/nn/modules/"}); }};
  for (const Test test : kBestFirst) {
    for (stack.inner = 0; stack.inner < stack.own; ++stack.inner) {
      const Frame& frame = frames[stack.folded[stack.inner]];
      if (frame.python && test(frame)) return;
    }
  }
}

}  // namespace

void fold(Stack& stack, const std::vector<Frame>& frames) {
  stack.folded = without_plumbing(stack.frames, frames);
  find_own(stack, frames, find_library(stack, frames));
  find_inner(stack, frames);
}

}  // namespace hbmshim::analysis
