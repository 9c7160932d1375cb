// Call sites for a terminal: the user's own line first, and its callers below it.
#pragma once

#include <string>
#include <vector>

#include "tools/report/style.h"
#include "tools/report/wording.h"
#include "tracer/read/ranking.h"

namespace hbmshim::report {

// Adds the text of a line of Python, if it is at hand.
void add_source(const analysis::SourceText& sources, const analysis::Frame& frame, Table& table);

// Adds what stands below a stack's own line: its callers, and why Python frames are missing.
void add_callers(const analysis::Stacks& stacks, analysis::StackId stack, const Style& style, Table& table);

// `figure` is what the first column shows. With `sources`, each site has the text of its line.
std::string site_table(const analysis::Stacks& stacks, const std::vector<analysis::RankedSite>& sites,
                       const Style& style, std::uint64_t analysis::Amount::*figure = &analysis::Amount::bytes,
                       const analysis::SourceText* sources = nullptr);

}  // namespace hbmshim::report
