// The modules, frames and stacks that one trace has defined so far, by its own ids.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "shim/base/flat_index.h"
#include "tracer/format/error.h"
#include "tracer/format/records.h"
#include "tracer/format/tensors.h"
#include "tracer/read/stack_table.h"

namespace hbmshim::analysis {

// Ids count from 1, and 0 stands for none.
inline void check_defined(trace::Id id, std::size_t defined, const char* what) {
  if (id > defined) throw trace::TraceError(what + (" " + std::to_string(id)) + " is used but not defined");
}

// Everything here throws TraceError for an id that is not defined.
class Definitions {
 public:
  // Further out, a stack counts as cut.
  static constexpr std::size_t kMostFrames = 1024;

  explicit Definitions(StackTable& table);

  void define(const trace::Module& module);
  void define(const trace::Symbol& symbol);
  void define(const trace::NativeStack& stack);
  void define(const trace::PythonFrame& frame);
  void define(const trace::PythonStack& stack);

  StackId stack_of(const trace::Origin& origin);

 private:
  struct Part {
    std::vector<FrameId> frames;
    bool cut = false;
    trace::PythonGap gap = trace::PythonGap::kNone;

    void append(FrameId frame);
  };

  StackId join(const trace::Origin& origin);

  StackTable& table_;
  std::vector<Symbolizer::BinaryId> binaries_;  // in these three, element 0 stands for none
  std::vector<Part> native_stacks_;
  std::vector<Part> python_stacks_;
  std::vector<FrameId> python_frames_;
  FlatIndex joined_;
};

}  // namespace hbmshim::analysis
