// Names the addresses of a trace, from the files that this machine has. A file is used only if it is the
// build that the process ran.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "tracer/format/records.h"
#include "tracer/read/stacks.h"

namespace hbmshim::analysis {

class Symbolizer {
 public:
  using BinaryId = std::uint32_t;

  // Warnings are appended as they come up, each once.
  Symbolizer(std::vector<std::string> folders, std::vector<std::string>& warnings);
  ~Symbolizer();

  // One id for one build at one path, in whichever process. Opens nothing yet.
  BinaryId identify(const trace::Module& module);
  // The name that the trace has for a return address. It serves if the file gives none.
  void remember(BinaryId binary, std::uint64_t return_address, const std::string& symbol);
  // The frame of a return address, after those of the calls inlined there. Never empty; roles are not set.
  std::vector<Frame> frames_at(BinaryId binary, std::uint64_t return_address);

 private:
  struct Binary;

  void load(Binary& binary);
  void warn(const std::string& warning);

  std::vector<std::string> folders_;
  std::vector<std::string>& warnings_;
  std::size_t warned_ = 0;
  std::map<std::string, BinaryId> ids_;
  std::vector<Binary> binaries_;
};

}  // namespace hbmshim::analysis
