#include "tools/report/site_table.h"

#include <algorithm>

#include "tracer/format/names.h"

namespace hbmshim::report {
namespace {

constexpr std::size_t kCallersShown = 3;

// "[PyTorch, cuBLAS; pool]"
std::string tags_of(const analysis::Stacks& stacks, const analysis::RankedSite& site) {
  std::vector<std::string_view> libraries;
  std::string text = "[";
  for (const analysis::RankedStack& one : site.stacks) {
    const std::string& library = stacks.stacks[one.stack].library;
    if (std::ranges::count(libraries, library) > 0) continue;
    text.append(libraries.empty() ? "" : ", ").append(library);
    libraries.push_back(library);
  }
  for (const trace::Route& route : site.routes) {
    text.append(&route == site.routes.data() ? "; " : ", ").append(trace::name_of(route));
  }
  return text + "]";
}

// A framework's frames between two of the user's say little, so they count only if nothing else is there.
std::vector<analysis::FrameId> nearest_callers(const analysis::Stacks& stacks, const analysis::Stack& stack) {
  std::vector<analysis::FrameId> callers(stack.folded.begin() + static_cast<std::ptrdiff_t>(stack.own) + 1,
                                         stack.folded.end());
  if (stacks.frames[stack.folded[stack.own]].role == analysis::Role::kUser) {
    std::erase_if(callers,
                  [&](analysis::FrameId id) { return stacks.frames[id].role != analysis::Role::kUser; });
  } else if (stack.gap == trace::PythonGap::kNoPythonThread) {
    callers.clear();  // a framework's thread pool
  }
  callers.resize(std::min(callers.size(), kCallersShown));
  return callers;
}

}  // namespace

void add_source(const analysis::SourceText& sources, const analysis::Frame& frame, Table& table) {
  if (const std::string source = sources.of(frame); !source.empty()) table.add_below("  | " + source);
}

void add_callers(const analysis::Stacks& stacks, analysis::StackId id, const Style& style, Table& table) {
  const analysis::Stack& stack = stacks.stacks[id];
  if (style.whole_stacks) {
    for (const analysis::FrameId frame_id : stack.frames) {
      const analysis::Frame& frame = stacks.frames[frame_id];
      table.add_below((frame_id == stack.folded[stack.own] ? "  > " : "    ") + frame.text() +
                      (frame.inlined ? " (inlined)" : ""));
    }
    if (stack.cut) table.add_below("    (outer frames were not recorded)");
  } else {
    for (const analysis::FrameId caller : nearest_callers(stacks, stack)) {
      table.add_below("  from " + stacks.frames[caller].short_text());
    }
  }
  if (stack.gap != trace::PythonGap::kNone) {
    table.add_below("  (no Python frames: " + analysis::explain(stack.gap) + ")");
  }
}

std::string site_table(const analysis::Stacks& stacks, const std::vector<analysis::RankedSite>& sites,
                       const Style& style, std::uint64_t analysis::Amount::*figure,
                       const analysis::SourceText* sources) {
  Table table({"SIZE", "BLOCKS", "CALL SITE"});
  const auto add = [&](const analysis::Amount& amount, const std::string& text) {
    table.add({size_text(amount.*figure), std::to_string(amount.blocks), text});
  };
  const std::span shown = style.first_of(sites);
  for (const analysis::RankedSite& site : shown) {
    // Of a site with several stacks, this one's frame names the right copy of the line.
    const analysis::Stack& heaviest = stacks.stacks[site.stacks.front().stack];
    add(site.amount,
        stacks.frames[heaviest.folded[heaviest.own]].short_text() + "  " + tags_of(stacks, site));
    if (sources != nullptr) add_source(*sources, stacks.own_frame(site.stacks.front().stack), table);
    if (style.whole_stacks && site.stacks.size() > 1) {
      for (const analysis::RankedStack& one : site.stacks) {
        add(one.amount, "  of it through:");
        add_callers(stacks, one.stack, style, table);
      }
      continue;
    }
    add_callers(stacks, site.stacks.front().stack, style, table);
    if (site.stacks.size() > 1 && !nearest_callers(stacks, heaviest).empty()) {
      const auto same_callers = [&, callers =
                                        nearest_callers(stacks, heaviest)](const analysis::RankedStack& one) {
        return nearest_callers(stacks, stacks.stacks[one.stack]) == callers;
      };
      std::uint64_t elsewhere = 0;
      for (const analysis::RankedStack& one : site.stacks)
        elsewhere += same_callers(one) ? 0 : one.amount.*figure;
      if (elsewhere > 0) table.add_below("  (" + size_text(elsewhere) + " of it from other callers)");
    }
  }

  analysis::Amount rest;
  for (std::size_t index = shown.size(); index < sites.size(); ++index) rest += sites[index].amount;
  if (shown.size() < sites.size()) add(rest, counted(sites.size() - shown.size(), "more site"));
  return table.text();
}

}  // namespace hbmshim::report
