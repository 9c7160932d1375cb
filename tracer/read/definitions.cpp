#include "tracer/read/definitions.h"

namespace hbmshim::analysis {

void Definitions::Part::append(FrameId frame) {
  if (frames.size() < kMostFrames) {
    frames.push_back(frame);
  } else {
    cut = true;
  }
}

Definitions::Definitions(StackTable& table)
    : table_(table), binaries_{table.binary({})}, native_stacks_(1), python_stacks_(1) {}

void Definitions::define(const trace::Module& module) { binaries_.push_back(table_.binary(module)); }

void Definitions::define(const trace::Symbol& symbol) {
  check_defined(symbol.frame.module, binaries_.size() - 1, "module");
  table_.symbolizer().remember(binaries_[symbol.frame.module], symbol.frame.address, symbol.name);
}

void Definitions::define(const trace::NativeStack& stack) {
  Part part{.cut = stack.cut};
  for (const trace::NativeFrame& frame : stack.frames) {
    check_defined(frame.module, binaries_.size() - 1, "module");
    if (part.frames.size() == kMostFrames) {
      part.cut = true;
      break;
    }
    for (const FrameId id : table_.native_frames(binaries_[frame.module], frame.address)) part.append(id);
  }
  native_stacks_.push_back(std::move(part));
}

void Definitions::define(const trace::PythonFrame& frame) {
  python_frames_.push_back(table_.python_frame(frame));
}

void Definitions::define(const trace::PythonStack& stack) {
  Part part{.cut = stack.cut, .gap = stack.gap};
  for (const trace::Id frame : stack.frames) {
    check_defined(frame, python_frames_.size(), "Python frame");
    if (frame != 0) part.append(python_frames_[frame - 1]);
  }
  python_stacks_.push_back(std::move(part));
}

StackId Definitions::stack_of(const trace::Origin& origin) {
  return joined_.find_or(std::uint64_t{origin.native} << 32 | origin.python, [&] { return join(origin); });
}

StackId Definitions::join(const trace::Origin& origin) {
  check_defined(origin.native, native_stacks_.size() - 1, "native stack");
  check_defined(origin.python, python_stacks_.size() - 1, "Python stack");
  const Part& native = native_stacks_[origin.native];
  const Part& python = python_stacks_[origin.python];
  Stack stack{.gap = python.gap, .cut = python.frames.empty() ? native.cut : python.cut};
  stack.frames.reserve(native.frames.size() + python.frames.size());
  for (const Part* part : {&native, &python}) {
    stack.frames.insert(stack.frames.end(), part->frames.begin(), part->frames.end());
  }
  return table_.add(std::move(stack));
}

}  // namespace hbmshim::analysis
