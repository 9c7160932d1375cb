// The stacks that a page refers to, and their frames. All ranks share them.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "tools/export/json_writer.h"
#include "tracer/read/source_text.h"
#include "tracer/read/stacks.h"

namespace hbmshim::html {

class StackTable {
 public:
  // Returns the stack's index in the page.
  std::size_t use(analysis::StackId stack);
  void write(exports::JsonWriter& json, const analysis::Stacks& stacks,
             const analysis::SourceText& sources) const;

 private:
  std::unordered_map<analysis::StackId, std::size_t> indexes_;
  std::vector<analysis::StackId> used_;
};

// Cuts the middle out of a long printable text. The names of templates run to many kilobytes.
std::string shortened(std::string_view text);

}  // namespace hbmshim::html
