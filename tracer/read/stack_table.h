// Fills the Stacks of an analysis, with each frame, stack and site once.
#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>
#include <vector>

#include "tracer/read/stacks.h"
#include "tracer/read/symbolizer.h"

namespace hbmshim::analysis {

class StackTable {
 public:
  StackTable(Stacks& stacks, Symbolizer& symbolizer) : stacks_(stacks), symbolizer_(symbolizer) {}

  [[nodiscard]] const Stacks& stacks() const { return stacks_; }

  Symbolizer& symbolizer() { return symbolizer_; }
  Symbolizer::BinaryId binary(const trace::Module& module) { return symbolizer_.identify(module); }
  const std::vector<FrameId>& native_frames(Symbolizer::BinaryId binary, std::uint64_t return_address);
  FrameId python_frame(const trace::PythonFrame& frame);
  // Of `stack`, only `frames`, `gap` and `cut` are set.
  StackId add(Stack stack);

 private:
  FrameId add(Frame frame);
  SiteId site_of(const Stack& stack);

  Stacks& stacks_;
  Symbolizer& symbolizer_;
  std::vector<std::unordered_map<std::uint64_t, std::vector<FrameId>>>
      native_frames_;  // by binary and address
  std::unordered_map<std::string, FrameId> python_frames_;
  std::unordered_multimap<std::size_t, StackId> stacks_by_hash_;
  std::unordered_map<std::string, SiteId> sites_;
};

}  // namespace hbmshim::analysis
