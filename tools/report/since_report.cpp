#include "tools/report/since_report.h"

#include "shim/config/printable.h"
#include "tools/report/site_table.h"
#include "tools/report/tensor_json.h"
#include "tools/report/tensor_text.h"

namespace hbmshim::report {
namespace {

std::vector<analysis::RankedSite> block_sites(const analysis::Stacks& stacks, const analysis::Since& since) {
  analysis::SiteSums sums(stacks);
  for (const analysis::Usage& usage : since.usages) sums.add(usage, usage.at_peak);
  return sums.ranked();
}

std::vector<analysis::TensorGroup> tensor_sites(const analysis::Stacks& stacks,
                                                const analysis::Since& since) {
  return rank_tensors(stacks, since.tensors, &analysis::TensorUsage::at_peak);
}

std::string holders_at_peak(const analysis::Analysis& analysis, const analysis::Since& since,
                            const Style& style) {
  if (!since.reached_by) return "";
  std::string text = caller_text("reached by", analysis, *since.reached_by, style);
  if (const auto sites = tensor_sites(analysis.stacks, since); !sites.empty())
    text += "\n" + tensor_table(analysis, sites, style);
  if (const auto sites = block_sites(analysis.stacks, since); !sites.empty())
    text += "\n" + site_table(analysis.stacks, sites, style, &analysis::Amount::bytes, &analysis.sources);
  return text;
}

}  // namespace

std::string since_text(const analysis::Analysis& analysis, const analysis::SinceObserver& since,
                       const Style& style) {
  std::string text;
  for (std::size_t index = 0; index < analysis.processes.size(); ++index) {
    const analysis::ProcessSummary& process = analysis.processes[index];
    const analysis::Since& one = since.processes()[index];
    text += (index > 0 ? "\n" : "") + ("Peak since " + config::in_quotes(since.mark())) + ": " +
            (one.lacks_events || process.lacks_calls() ? "at least " : "") + size_text(one.peak_bytes) +
            " in " + process.label() + "\n" + holders_at_peak(analysis, one, style);
    if (one.kept_by_libraries > 0) {
      text += "\nNot counted: " + size_text(one.kept_by_libraries) +
              " that NVIDIA's libraries keep for handles and workspaces\n";
    }
  }
  for (const analysis::Remark& remark : hidden_caches(analysis.stacks, analysis.processes))
    text += "\nNote: " + remark.text + "\n";
  return text;
}

std::string since_json(const analysis::Analysis& analysis, const analysis::SinceObserver& since,
                       const Style& style) {
  const analysis::Stacks& stacks = analysis.stacks;
  Json json = {{"version", 1}, {"since", config::printable(since.mark())}, {"warnings", analysis.warnings}};
  bool all_are_complete = analysis.left_out.empty();
  for (std::size_t index = 0; index < analysis.processes.size(); ++index) {
    const analysis::ProcessSummary& process = analysis.processes[index];
    const analysis::Since& one = since.processes()[index];
    const bool is_complete = !one.lacks_events && !process.lacks_calls();
    all_are_complete &= is_complete;
    json["processes"].push_back(
        {{"rank", process.process.rank < 0 ? Json() : Json(process.process.rank)},
         {"host", process.process.host},
         {"pid", process.process.pid},
         {"trace", process.path},
         {"complete", is_complete},
         {"peak_bytes", one.peak_bytes},
         {"kept_by_libraries_bytes", one.kept_by_libraries},
         {"reached_by", one.reached_by ? site_json(stacks, *one.reached_by) : Json()},
         {"tensor_sites", tensor_sites_json(analysis, tensor_sites(stacks, one), style)},
         {"peak_sites", sites_json(stacks, block_sites(stacks, one), style)}});
  }
  json["complete"] = all_are_complete;
  json["hidden_caches"] = remarks_json(hidden_caches(stacks, analysis.processes));
  return json.dump(2) + "\n";
}

}  // namespace hbmshim::report
