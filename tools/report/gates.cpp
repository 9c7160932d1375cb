#include "tools/report/gates.h"

#include <algorithm>

#include "tools/report/wording.h"
#include "tracer/read/ranking.h"
#include "tracer/read/remarks.h"

namespace hbmshim::report {
namespace {

// Rounded sizes could look equal where a gate tells them apart.
std::string exact_size(std::uint64_t bytes) {
  return bytes < 1024 ? counted(bytes, "byte") : size_text(bytes) + " (" + counted(bytes, "byte") + ")";
}

std::string leak_reason(const analysis::Stacks& stacks, const analysis::ProcessSummary& process,
                        analysis::Memory memory) {
  // What is alive where a trace breaks off may have been freed afterwards.
  const auto measure = process.lacks_calls() ? &analysis::Usage::reclaimed : &analysis::Usage::leaked;
  const std::vector<analysis::RankedSite> sites = rank_sites(stacks, {&process, 1}, measure, memory);
  if (sites.empty()) return {};
  std::uint64_t bytes = 0;
  for (const analysis::RankedSite& site : sites) bytes += site.amount.bytes;
  const analysis::Stack& largest = stacks.stacks[sites.front().stacks.front().stack];
  const bool is_cached =
      std::ranges::any_of(process.usages,
                          [&](const analysis::Usage& usage) {
                            return usage.is_segment && stacks.stacks[usage.stack].site == largest.site;
                          }) ||
      std::ranges::count(hidden_caches(stacks, {&process, 1}), largest.library, &analysis::Remark::topic) > 0;
  return process.label() + " never freed " + exact_size(bytes) +
         (memory == analysis::Memory::kHost ? " of pinned host memory" : "") + ", most of it from " +
         stacks.frame_of_site(sites.front().site).short_text() +
         (is_cached ? "; a cache keeps its blocks until the exit, so gate this program on its peak" : "");
}

}  // namespace

Judgement judge(const analysis::Analysis& analysis, const Gates& gates) {
  Judgement judgement;
  if (!gates.max_peak && !gates.no_leak) return judgement;
  const auto find = [&](Verdict verdict, const std::string& reason) {
    if (judgement.verdict != Verdict::kFailed) judgement.verdict = verdict;
    judgement.reasons.push_back(reason);
  };
  for (std::size_t index = 0; index < analysis.processes.size(); ++index) {
    const analysis::ProcessSummary& process = analysis.processes[index];
    const analysis::Since* since = gates.since != nullptr ? &gates.since->processes()[index] : nullptr;
    const std::uint64_t peak_bytes = since != nullptr ? since->peak_bytes : process.device.peak_bytes;
    if (gates.max_peak && peak_bytes > *gates.max_peak) {
      find(Verdict::kFailed, "the peak of " + process.label() + " is " + exact_size(peak_bytes) +
                                 ", above --max-peak of " + exact_size(*gates.max_peak));
    }
    for (const analysis::Memory memory : {analysis::Memory::kDevice, analysis::Memory::kHost}) {
      const std::string reason = gates.no_leak ? leak_reason(analysis.stacks, process, memory) : "";
      if (!reason.empty()) find(Verdict::kFailed, reason);
    }
    if (process.lacks_calls()) {
      find(Verdict::kUndecided, process.label() + " cannot pass the gate: " + process.incompleteness());
    } else if (since != nullptr && since->lacks_events) {
      find(Verdict::kUndecided,
           process.label() + " cannot pass the gate: events after the mark were dropped; raise --trace-cap");
    }
  }
  for (const std::string& path : analysis.left_out)
    find(Verdict::kUndecided, path + " cannot pass the gate: it could not be read");
  return judgement;
}

}  // namespace hbmshim::report
