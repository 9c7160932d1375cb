// Reads the lines of Python that a trace names, from the files that this machine has.
#pragma once

#include <map>

#include "tracer/read/stacks.h"

namespace hbmshim::analysis {

class SourceText {
 public:
  SourceText() = default;
  // A file is also looked for under each folder, by its whole path. One that was modified after
  // `traced_unix_ns` may have other lines by now, and they say so.
  SourceText(std::vector<std::string> folders, std::uint64_t traced_unix_ns)
      : folders_(std::move(folders)), traced_unix_ns_(traced_unix_ns) {}

  // Printable, without its indentation, and cut if it is long. Empty if it is not at hand.
  [[nodiscard]] std::string of(const Frame& frame) const;

 private:
  struct File {
    std::vector<std::string> lines;
    bool is_newer = false;
  };

  [[nodiscard]] File read(const std::string& path) const;

  std::vector<std::string> folders_;
  std::uint64_t traced_unix_ns_ = 0;
  mutable std::map<std::string, File> files_;
};

}  // namespace hbmshim::analysis
