#include "tools/report/report_text.h"

#include <algorithm>

#include "tools/report/card_text.h"
#include "tools/report/refusal_list.h"
#include "tools/report/site_table.h"
#include "tools/report/tensor_text.h"
#include "tracer/read/remarks.h"
#include "tracer/read/tensor_ranking.h"

namespace hbmshim::report {
namespace {

using analysis::Memory;
using analysis::Order;
using analysis::ProcessSummary;
using analysis::Usage;

constexpr std::size_t kLongestCommand = 200;

class TextReport {
 public:
  TextReport(const analysis::Analysis& analysis, const Style& style)
      : analysis_(analysis), processes_(analysis.processes), style_(style) {}

  std::string text() && {
    add_heading();
    for (const analysis::Remark& remark : hidden_) add_section("Note: " + remark.text);
    const ProcessSummary* refused = most_telling_refusal();
    const bool is_fatal = refused != nullptr && refused->ended_by_refusal();
    if (is_fatal) add_last_refusal("Out of memory", *refused);
    if (is_fatal) add_advice(*refused);
    add_tensors(!is_fatal);
    add_peak();
    add_leaks();
    add_short_lived();
    add_spilled();
    add_splits();
    add_swaps();
    text_ += refusal_list(analysis_, refused, style_);
    if (refused != nullptr && !is_fatal) add_last_refusal("The last refusal", *refused);
    add_libraries();
    add_host();
    if (highest().tensors.peak_bytes == 0) add_ranges("Ranges" + in(highest()), highest().ranges);
    if (many()) add_processes();
    return std::move(text_);
  }

 private:
  [[nodiscard]] bool many() const { return processes_.size() > 1; }

  [[nodiscard]] std::vector<analysis::RankedSite> sites(analysis::Amount Usage::*measure,
                                                        Memory memory = Memory::kOutsideCaches,
                                                        Order order = Order::kBytes) const {
    return rank_sites(analysis_.stacks, processes_, measure, memory, order);
  }

  static analysis::Amount sum_of(const std::vector<analysis::RankedSite>& sites) {
    analysis::Amount sum;
    for (const analysis::RankedSite& site : sites) sum += site.amount;
    return sum;
  }

  [[nodiscard]] const ProcessSummary& highest() const {
    return *std::ranges::max_element(processes_, {}, [](const auto& one) { return one.device.peak_bytes; });
  }

  // Where there are many processes, says which one is meant.
  [[nodiscard]] std::string in(const ProcessSummary& process) const {
    return many() ? " in " + process.label() : "";
  }

  void add_section(const std::string& title, const std::string& body = "") {
    text_ += "\n" + title + "\n" + body;
  }

  void add_sites(const std::string& title, const std::vector<analysis::RankedSite>& ranked) {
    add_section(title, ranked.empty() ? "" : site_table(analysis_.stacks, ranked, style_));
  }

  void add_heading() {
    const ProcessSummary& first = processes_.front();
    text_ = many() ? std::to_string(processes_.size()) + " processes" : first.label();
    std::string command;
    for (const std::string& word : first.process.command) {
      command.append(" ").append(command.size() + word.size() < kLongestCommand ? word : "...");
      if (command.ends_with(" ...")) break;
    }
    text_ += (command.empty() ? "" : ":" + command) + "\n";

    std::uint64_t duration_ns = 0;
    std::uint64_t refusals = 0;
    std::uint64_t tensors = 0;
    for (const ProcessSummary& process : processes_) {
      duration_ns = std::max(duration_ns, process.duration_ns);
      refusals += process.refusal_count;
      tensors += process.tensors.count;
    }
    const analysis::Totals device = totals_of(processes_);
    const analysis::Totals host = totals_of(processes_, Memory::kHost);
    if (tensors > 0) text_ += counted(tensors, "tensor") + ", ";
    text_ += counted(device.allocations + host.allocations, "allocation") + ", " +
             counted(device.frees + host.frees, "free") + " and " + counted(refusals, "refusal") + " in " +
             time_text(duration_ns) + "\n";
    if (std::ranges::any_of(processes_, &ProcessSummary::lacks_calls)) {
      text_ += "Incomplete: calls after the end of a trace are missing from all figures.\n";
    }
  }

  void add_peak() {
    const ProcessSummary& process = highest();
    if (process.device.peak_bytes == 0) return add_section("Peak: no device memory was allocated");
    const auto ranked = sites(&Usage::at_peak);
    std::string title =
        "Peak: " + size_text(process.device.peak_bytes) + in(process) + " " + moment_text(process.peak);
    const std::uint64_t all = sum_of(sites(&Usage::at_peak, Memory::kDevice)).bytes;
    if (many()) title += "\nAll processes, each at its own peak: " + size_text(all);
    if (const std::uint64_t segments = all - sum_of(ranked).bytes; segments > 0)
      title += "; " + size_text(segments) + " of that is the cache that the tensors lie in";
    add_sites(title, ranked);
  }

  void add_leaks() {
    const auto ranked = sites(&Usage::leaked);
    const std::string outside = sum_of(sites(&Usage::leaked, Memory::kDevice)).blocks > sum_of(ranked).blocks
                                    ? ", besides the cache"
                                    : "";
    if (ranked.empty()) return add_section("Never freed" + outside + ": no device memory");
    const analysis::Amount sum = sum_of(ranked);
    std::string title =
        "Never freed" + outside + ": " + size_text(sum.bytes) + " in " + counted(sum.blocks, "block");
    if (const std::uint64_t reclaimed = sum_of(sites(&Usage::reclaimed)).bytes; reclaimed > 0) {
      title += "; " + (reclaimed == sum.bytes ? "all" : size_text(reclaimed)) +
               " of it went when its context ended";
    }
    for (const analysis::Remark& remark : hidden_)
      title += "; what " + remark.topic + "'s cache keeps is no leak";
    add_sites(title, ranked);
  }

  void add_short_lived() {
    const auto ranked = sites(&Usage::short_lived, Memory::kOutsideCaches, Order::kBlocks);
    add_sites("Short-lived: " + counted(sum_of(ranked).blocks, "block") + " freed within " +
                  time_text(analysis_.short_lived_ns),
              ranked);
  }

  void add_spilled() {
    const auto ranked = sites(&Usage::allocated, Memory::kDevice, Order::kSpilled);
    if (ranked.empty()) return;
    add_section("Spilled to host memory: " + size_text(sum_of(ranked).spilled) + " over the whole run",
                site_table(analysis_.stacks, ranked, style_, &analysis::Amount::spilled));
  }

  void add_splits() {
    const analysis::Pauses pauses = pauses_of(processes_);
    if (pauses.count == 0) return;
    std::string line = "Splits: " + std::to_string(pauses.splits) + ", which moved " +
                       size_text(pauses.moved) + " and gave back " + size_text(pauses.freed) +
                       "; paused for " + time_text(pauses.total_ns);
    if (pauses.count > 1)
      line += " in " + counted(pauses.count, "pause") + ", the longest " + time_text(pauses.longest_ns);
    if (pauses.given_up > 0) line += "; " + counted(pauses.given_up, "pause") + " gave up";
    add_section(line);
  }

  void add_swaps() {
    const analysis::Swaps swaps = swaps_of(processes_);
    if (swaps.swapped + swaps.suspended + swaps.stayed == 0) return;
    std::string text = "Swap: " + counted(swaps.swapped, "swap-out") + ", " +
                       counted(swaps.suspended, "suspend") + " and " + counted(swaps.returned, "return") +
                       " took " + time_text(swaps.moving_ns) + "; GPU calls were held for " +
                       time_text(swaps.held_ns) + "\n  Copied " + size_text(swaps.copied_out) + " out and " +
                       size_text(swaps.copied_in) + " in; " + size_text(swaps.not_copied) +
                       " were unchanged or zero";
    if (swaps.most_pinned > 0)
      text += "\n  Up to " + size_text(swaps.most_pinned) + " stayed, exported or marked for a peer";
    if (swaps.stayed > 0)
      text += "\n  " + counted(swaps.stayed, "attempt") + " gave up; the last because " + swaps.last_obstacle;
    add_section(text);
  }

  // Of those that ended a process, the earliest: the other ranks often fail because of it. Else the latest.
  [[nodiscard]] const ProcessSummary* most_telling_refusal() const {
    const ProcessSummary& best = *std::ranges::max_element(processes_, {}, [](const ProcessSummary& one) {
      if (!one.last_refusal) return std::pair(0, std::uint64_t{0});
      const std::uint64_t time = one.process.start_unix_ns + one.last_refusal->moment.time_ns;
      return one.ended_by_refusal() ? std::pair(2, ~time) : std::pair(1, time);
    });
    return best.last_refusal ? &best : nullptr;
  }

  void add_last_refusal(const std::string& title, const ProcessSummary& process) {
    text_ += "\n" + title + in(process) + ": " + last_refusal_text(analysis_, process, style_);
  }

  void add_advice(const ProcessSummary& process) {
    for (const analysis::Remark& remark : advice_for(analysis_.stacks, process))
      add_section("Advice: " + remark.text);
  }

  void add_tensors(bool with_advice) {
    const ProcessSummary& process =
        *std::ranges::max_element(processes_, {}, [](const auto& one) { return one.tensors.peak_bytes; });
    const analysis::TensorSummary& tensors = process.tensors;
    if (tensors.peak_bytes == 0) return;
    add_section("Tensors at their peak: " + size_text(tensors.peak_bytes) + in(process) + " " +
                    moment_text(tensors.peak),
                tensor_peak_text(analysis_, process, style_));
    if (with_advice) add_advice(process);
    add_ranges("Tensors in ranges" + in(process), tensors.ranges);
  }

  void add_libraries() {
    if (const auto libraries = rank_libraries(analysis_.stacks, processes_, &Usage::at_peak);
        many() && !libraries.empty()) {
      Table table({"SIZE", "LIBRARY"});
      for (const analysis::Share& library : libraries) table.add({size_text(library.bytes), library.name});
      add_section("By library, each process at its own peak", table.text());
    }
    const ProcessSummary& process = highest();
    if (process.tensors.peak_bytes > 0) return;  // its cards stand with its tensors
    for (const analysis::CardUse& card : process.cards_at_peak) {
      const auto device = std::ranges::find(process.devices, card.device, &trace::Device::ordinal);
      add_section("By library, at the peak" + in(process) + ", on " + device_text(card.device) +
                      (device != process.devices.end() ? " (" + device->name + ")" : ""),
                  card_table(card));
    }
  }

  void add_host() {
    const analysis::Totals host = totals_of(processes_, Memory::kHost);
    if (host.allocations == 0) return;
    const auto at_peak = sites(&Usage::at_peak, Memory::kHost);
    add_sites(std::string("Pinned host memory at its peak") + (many() ? " in each process: " : ": ") +
                  size_text(sum_of(at_peak).bytes),
              at_peak);
    if (const auto leaked = sites(&Usage::leaked, Memory::kHost); !leaked.empty()) {
      add_sites("Pinned host memory never freed: " + size_text(host.leaked_bytes), leaked);
    }
  }

  void add_ranges(const std::string& title, const std::vector<analysis::RangeSummary>& ranges) {
    if (ranges.empty()) return;
    Table table({"PEAK", "GROWTH", "TIMES", "TIME", "RANGE"});
    const std::span shown = style_.first_of(ranges);
    for (const analysis::RangeSummary& range : shown) {
      table.add({size_text(range.peak_bytes), growth_text(range.growth_bytes), std::to_string(range.count),
                 time_text(range.total_ns), range.name});
    }
    if (shown.size() < ranges.size()) {
      table.add_below(counted(ranges.size() - shown.size(), "more range"));
    }
    add_section(title, table.text());
  }

  void add_processes() {
    Table table(
        {"RANK", "HOST", "PID", "PEAK", "NEVER FREED", "ALLOCATIONS", "REFUSALS", "LARGEST AT ITS PEAK"});
    for (const ProcessSummary& one : processes_) {
      const auto ranked = rank_sites(analysis_.stacks, {&one, 1}, &Usage::at_peak);
      const auto tensors = rank_tensors(analysis_.stacks, one.tensors, &analysis::TensorUsage::at_peak);
      table.add({one.process.rank < 0 ? "-" : std::to_string(one.process.rank), one.process.host,
                 std::to_string(one.process.pid), size_text(one.device.peak_bytes),
                 size_text(one.device.leaked_bytes),
                 std::to_string(one.device.allocations + one.host.allocations),
                 std::to_string(one.refusal_count),
                 !tensors.empty() ? analysis_.stacks.frames[tensors.front().frame].short_text()
                 : ranked.empty() ? ""
                                  : analysis_.stacks.frame_of_site(ranked.front().site).short_text()});
    }
    add_section("Processes; --rank or --pid gives the whole report of one", table.text());
  }

  const analysis::Analysis& analysis_;
  std::span<const ProcessSummary> processes_;
  const Style& style_;
  const std::vector<analysis::Remark> hidden_ = hidden_caches(analysis_.stacks, processes_);
  std::string text_;
};

}  // namespace

std::string report_text(const analysis::Analysis& analysis, const Style& style) {
  return TextReport(analysis, style).text();
}

}  // namespace hbmshim::report
