#include "tools/report/refusal_list.h"

#include <algorithm>

#include "text/size.h"
#include "tools/report/card_text.h"
#include "tools/report/wording.h"

namespace hbmshim::report {
namespace {

// PyTorch answers these by emptying its cache and trying again, so one line is enough for them all.
std::string cache_line(const analysis::ProcessSummary& process, const analysis::LastRefusal& last,
                       const std::string& where) {
  std::uint64_t survived = 0;
  const analysis::RefusalSummary* first = nullptr;
  for (const analysis::RefusalSummary& refusal : process.refusals) {
    if (!refusal.by_cache || !process.has_survived(refusal.number)) continue;
    survived += refusal.times;
    if (first == nullptr) first = &refusal;
  }
  if (first == nullptr) return "";
  const bool has_all =
      process.refusals.size() <= analysis::ProcessSummary::kDetailedRefusals && process.whole_from_ns == 0;
  std::string text = "\nSurvived" + where + ": " + (has_all ? "" : "at least ") +
                     counted(survived, "refusal") + " of PyTorch's cache, from " +
                     size_text(first->requested) + " " + moment_text(first->moment) + " on";
  const std::uint64_t caught = process.raised_count - (process.ended_by_refusal() && last.is_raised ? 1 : 0);
  return text + (caught > 0 ? "; " + counted(caught, "OutOfMemoryError") + " did not end the process\n"
                            : "; each time it emptied the cache, and went on\n");
}

}  // namespace

// The rows are shared among the processes, but each shows its last refusal.
std::string refusal_list(const analysis::Analysis& analysis, const analysis::ProcessSummary* told,
                         const Style& style) {
  const auto refused = static_cast<std::size_t>(std::ranges::count_if(
      analysis.processes, [](const auto& process) { return process.last_refusal.has_value(); }));
  std::string text;
  for (const analysis::ProcessSummary& process : analysis.processes) {
    if (!process.last_refusal) continue;
    const analysis::LastRefusal& last = *process.last_refusal;
    const std::string where = analysis.processes.size() > 1 ? " in " + process.label() : "";
    text += cache_line(process, last, where);

    const std::size_t most = style.top == 0 ? SIZE_MAX : std::max<std::size_t>(1, style.top / refused);
    std::uint64_t unshown = process.refusal_count;
    std::size_t shown = 0;
    for (const analysis::RefusalSummary& refusal : process.refusals) {
      if (!refusal.by_cache && ++shown >= most && &refusal != &process.refusals.back()) continue;
      unshown -= refusal.times;
      if (refusal.by_cache || (&process == told && refusal.number == last.number && refusal.times == 1))
        continue;
      text += "\nRefused" + where + ": " +
              refusal_text(analysis.stacks, refusal, process.has_survived(refusal.number), style);
    }
    if (unshown > 0)
      text += "\nNot shown: " + counted(unshown, "refusal") + " before the last" + where + "\n";
    if (&process != told && last.is_raised && process.ended_by_refusal()) {
      text += "\nOut of memory" + where + " too: " + size_text(last.requested) + " " +
              moment_text(last.moment) + ", asked for by " +
              analysis.stacks.own_frame(last.stack).short_text() + "\n";
    }
  }
  return text;
}

}  // namespace hbmshim::report
