// A CardUse in words.
#pragma once

#include "tracer/holdings/card_use.h"

namespace hbmshim::analysis {

// The rows add up to nvidia-smi's figure.
struct CardTable {
  struct Row {
    std::string size;
    std::string holder;
  };
  std::vector<Row> rows;
  std::vector<std::string> remarks;
};
CardTable card_table_of(const CardUse& card);

// The same for a terminal or the log, without newlines.
std::vector<std::string> card_lines(const CardUse& card);

}  // namespace hbmshim::analysis
