// A trace as the recorder wrote it, record by record, without the analysis in between.
#pragma once

#include <string>
#include <vector>

#include "tests/preload/support/shim_test.h"
#include "tracer/format/header.h"
#include "tracer/format/records.h"
#include "tracer/read/analyse.h"

namespace hbmshim::test {

struct Recorded {
  struct Block : trace::Allocation {
    bool alive = true;
    trace::FreeCause cause = trace::FreeCause::kCall;
  };

  // Throws if the file is damaged, or if a block is freed twice.
  explicit Recorded(const std::string& file);

  [[nodiscard]] size_t alive() const;
  // The file name of the innermost frame's module.
  [[nodiscard]] std::string caller_of(const Block& block) const;

  std::string path;
  trace::Header header;
  trace::Process process;
  std::vector<trace::Thread> threads;
  std::vector<trace::Module> modules;
  std::vector<trace::NativeStack> native_stacks;
  std::vector<trace::PythonFrame> python_frames;
  std::vector<trace::PythonStack> python_stacks;
  std::vector<Block> blocks;
  std::vector<trace::Refusal> refusals;
  std::vector<trace::Chunk> chunks;
  std::vector<trace::Mark> marks;
  trace::PoolOpened pool;
  trace::Sample sample;      // the last
  bool had_overlap = false;  // two live blocks at one address
};

// Every process of the test is traced.
class TraceTest : public ShimTest {
 protected:
  void SetUp() override;

  [[nodiscard]] std::vector<std::string> trace_files() const;
  // Throws unless there is exactly one.
  [[nodiscard]] Recorded recorded() const;
  // Reads the folder, as a user does. trace_files also lists the draft that is there while a trace is
  // thinned.
  [[nodiscard]] analysis::ProcessSummary analysed() const {
    return analysis::analyse({path("deep/traces")}).processes.at(0);
  }
};

}  // namespace hbmshim::test
