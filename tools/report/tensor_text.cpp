#include "tools/report/tensor_text.h"

#include <algorithm>

#include "text/size.h"
#include "tools/report/card_text.h"
#include "tools/report/site_table.h"
#include "tools/report/wording.h"
#include "tracer/format/names.h"
#include "tracer/read/function_names.h"

namespace hbmshim::report {
namespace {

using analysis::TensorGroup;

constexpr std::size_t kFunctionsShown = 6;
constexpr std::size_t kLinesShown = 2;
// Rows below this part of all tensors are summed, unless all are asked for.
constexpr std::uint64_t kSmallestShown = 200;

// "  [weights, activations]", largest first.
std::string kinds_text(const analysis::ByKind& kinds) {
  auto order = analysis::ByKind::kKinds;
  std::ranges::stable_sort(order, std::greater(), [&](trace::TensorKind kind) { return kinds[kind]; });
  std::string text;
  for (const trace::TensorKind kind : order) {
    if (kinds[kind] > kinds.sum() / kSmallestShown)
      text.append(text.empty() ? "" : ", ").append(trace::name_of(kind));
  }
  return "  [" + text + "]";
}

// From the name of its package on, if it is installed.
std::string_view short_path(std::string_view file) {
  const std::string_view package = analysis::package_of(file);
  return package.empty() ? file : file.substr(package.data() - file.data());
}

class TensorTable {
 public:
  TensorTable(const analysis::Analysis& analysis, const Style& style)
      : stacks_(analysis.stacks), sources_(analysis.sources), style_(style) {}

  std::string text(const std::vector<TensorGroup>& sites) && {
    if (sites.empty()) return "";
    for (const TensorGroup& site : sites) least_ += style_.top != 0 ? site.amount.bytes : 0;
    least_ /= kSmallestShown;
    add_groups(sites, style_.top, "", "more site", &TensorTable::add_site);
    return table_.text();
  }

 private:
  void add_row(const analysis::Amount& amount, const std::string& text) {
    table_.add({size_text(amount.bytes), std::to_string(amount.blocks), text});
  }

  void add_groups(const std::vector<TensorGroup>& groups, std::size_t most, const std::string& indent,
                  const char* others, void (TensorTable::*add)(const TensorGroup&)) {
    analysis::Amount rest;
    std::size_t shown = 0;
    for (const TensorGroup& group : groups) {
      if (style_.top == 0 || shown == 0 || (shown < most && group.amount.bytes >= least_)) {
        (this->*add)(group);
        ++shown;
      } else {
        rest += group.amount;
      }
    }
    if (shown < groups.size()) add_row(rest, indent + counted(groups.size() - shown, others));
  }

  void add_site(const TensorGroup& site) {
    const analysis::Frame& frame = stacks_.frames[site.frame];
    const bool is_backward = stacks_.stacks[site.stack].gap == trace::PythonGap::kNoPythonThread &&
                             frame.function.starts_with("torch::autograd::");
    add_row(site.amount, (is_backward ? operation_name(frame) : frame.short_text()) + kinds_text(site.kinds));
    add_source(sources_, frame, table_);
    if (!is_backward || style_.whole_stacks) add_callers(stacks_, site.stack, style_, table_);
    add_groups(site.parts, kFunctionsShown, "  ", "more function", &TensorTable::add_function);
  }

  void add_function(const TensorGroup& function) {
    const analysis::Frame& frame = stacks_.frames[function.frame];
    add_row(
        function.amount,
        ("  " + frame.function + " in ").append(short_path(frame.file)).append(kinds_text(function.kinds)));
    add_groups(function.parts, kLinesShown, "    ", "more line", &TensorTable::add_line);
  }

  void add_line(const TensorGroup& line) {
    const analysis::Frame& frame = stacks_.frames[line.frame];
    const std::string source = sources_.of(frame);
    add_row(line.amount, "    line " + std::to_string(frame.line) + (source.empty() ? "" : " | " + source));
  }

  static std::string operation_name(const analysis::Frame& frame) {
    constexpr std::string_view kGenerated = "torch::autograd::generated::";
    const std::string name = analysis::bare_name(frame.function);
    return (name.starts_with(kGenerated) ? name.substr(kGenerated.size()) : name) + " in the backward pass";
  }

  const analysis::Stacks& stacks_;
  const analysis::SourceText& sources_;
  const Style& style_;
  std::uint64_t least_ = 0;
  Table table_{{"SIZE", "TENSORS", "CALL SITE"}};
};

}  // namespace

std::string caller_text(const std::string& lead, const analysis::Analysis& analysis, analysis::StackId id,
                        const Style& style) {
  const analysis::Stacks& stacks = analysis.stacks;
  const analysis::Stack& stack = stacks.stacks[id];
  Table table({lead + " " + stacks.own_frame(id).short_text()});
  add_source(analysis.sources, stacks.own_frame(id), table);
  add_callers(stacks, id, style, table);
  if (stack.inner != stack.own) {
    const analysis::Frame& inner = stacks.frames[stack.folded[stack.inner]];
    table.add_below(("in " + inner.function + " at ").append(short_path(inner.file)) + ":" +
                    std::to_string(inner.line));
    add_source(analysis.sources, inner, table);
  }
  return table.text();
}

std::string tensor_table(const analysis::Analysis& analysis, const std::vector<TensorGroup>& sites,
                         const Style& style) {
  return TensorTable(analysis, style).text(sites);
}

std::string last_refusal_text(const analysis::Analysis& analysis, const analysis::ProcessSummary& process,
                              const Style& style) {
  if (!process.last_refusal) return "";
  const analysis::LastRefusal& refusal = *process.last_refusal;
  const bool on_host = refusal.device == trace::kHost;
  std::string text = size_text(refusal.requested) + (on_host ? " of " : " on ") + device_text(refusal.device);
  if (!on_host && refusal.by_limit)
    text += *refusal.by_limit ? ", over the limit" : ", more than the card had";
  text += ", " + moment_text(refusal.moment) + "\n  ";
  if (refusal.is_raised) text += "PyTorch raised OutOfMemoryError. ";
  text += process.ended_by_refusal() ? "The process got no more memory.\n" : "The process survived it.\n";
  text += caller_text("asked for by", analysis, refusal.stack, style);
  if (!on_host) text += "\n" + card_table(refusal.card);

  const auto sites =
      rank_tensors(analysis.stacks, process.tensors, &analysis::TensorUsage::at_refusal, refusal.device);
  if (!sites.empty()) return text + "\n" + tensor_table(analysis, sites, style);
  return refusal.is_raised || process.refusals.empty()
             ? text
             : text + "\n" + holders_text(analysis.stacks, process.refusals.back(), style);
}

std::string tensor_peak_text(const analysis::Analysis& analysis, const analysis::ProcessSummary& process,
                             const Style& style) {
  std::string text;
  for (const analysis::CardUse& card : process.tensors.cards_at_peak) {
    if (process.tensors.cards_at_peak.size() > 1) text += "  On " + device_text(card.device) + ":\n";
    text += card_table(card) + "\n";
  }
  return text + tensor_table(analysis,
                             rank_tensors(analysis.stacks, process.tensors, &analysis::TensorUsage::at_peak),
                             style);
}

}  // namespace hbmshim::report
