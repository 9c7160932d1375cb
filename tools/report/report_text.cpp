#include "tools/report/report_text.h"

#include <algorithm>

#include "tools/report/card_text.h"
#include "tools/report/site_table.h"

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
    add_peak();
    add_leaks();
    add_short_lived();
    add_spilled();
    add_splits();
    add_swaps();
    add_refusals();
    add_libraries();
    add_host();
    add_ranges();
    if (many()) add_processes();
    return std::move(text_);
  }

 private:
  [[nodiscard]] bool many() const { return processes_.size() > 1; }

  [[nodiscard]] std::vector<analysis::RankedSite> sites(analysis::Amount Usage::*measure,
                                                        Memory memory = Memory::kDevice,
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
    for (const ProcessSummary& process : processes_) {
      duration_ns = std::max(duration_ns, process.duration_ns);
      refusals += process.refusal_count;
    }
    const analysis::Totals device = totals_of(processes_);
    const analysis::Totals host = totals_of(processes_, Memory::kHost);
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
    if (many()) title += "\nAll processes, each at its own peak: " + size_text(sum_of(ranked).bytes);
    add_sites(title, ranked);
  }

  void add_leaks() {
    const auto ranked = sites(&Usage::leaked);
    if (ranked.empty()) return add_section("Never freed: no device memory");
    const analysis::Amount sum = sum_of(ranked);
    std::string title = "Never freed: " + size_text(sum.bytes) + " in " + counted(sum.blocks, "block");
    if (const std::uint64_t reclaimed = totals_of(processes_).reclaimed_bytes; reclaimed > 0) {
      title += "; " + (reclaimed == sum.bytes ? "all" : size_text(reclaimed)) +
               " of it went when its context ended";
    }
    add_sites(title, ranked);
  }

  void add_short_lived() {
    const auto ranked = sites(&Usage::short_lived, Memory::kDevice, Order::kBlocks);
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

  // The rows are shared among the processes, but each shows its last refusal, which is often the fatal one.
  void add_refusals() {
    const auto refused = static_cast<std::size_t>(
        std::ranges::count_if(processes_, [](const auto& process) { return !process.refusals.empty(); }));
    for (const ProcessSummary& process : processes_) {
      if (process.refusals.empty()) continue;
      const std::size_t most = style_.top == 0 ? SIZE_MAX : std::max<std::size_t>(1, style_.top / refused);
      std::uint64_t unshown = process.refusal_count;
      for (std::size_t index = 0; index < process.refusals.size(); ++index) {
        if (index + 1 >= most && index + 1 < process.refusals.size()) continue;
        unshown -= process.refusals[index].times;
        text_ += "\nRefused" + in(process) + ": " +
                 refusal_text(analysis_.stacks, process.refusals[index], style_);
      }
      if (unshown > 0)
        add_section("Not shown: " + counted(unshown, "refusal") + " before the last" + in(process));
    }
  }

  void add_libraries() {
    if (const auto libraries = rank_libraries(analysis_.stacks, processes_, &Usage::at_peak);
        many() && !libraries.empty()) {
      Table table({"SIZE", "LIBRARY"});
      for (const analysis::Share& library : libraries) table.add({size_text(library.bytes), library.name});
      add_section("By library, each process at its own peak", table.text());
    }
    const ProcessSummary& process = highest();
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

  void add_ranges() {
    const ProcessSummary& process = highest();
    if (process.ranges.empty()) return;
    Table table({"PEAK", "GROWTH", "TIMES", "TIME", "RANGE"});
    const std::span shown = style_.first_of(process.ranges);
    for (const analysis::RangeSummary& range : shown) {
      table.add({size_text(range.peak_bytes), growth_text(range.growth_bytes), std::to_string(range.count),
                 time_text(range.total_ns), range.name});
    }
    if (shown.size() < process.ranges.size()) {
      table.add_below(counted(process.ranges.size() - shown.size(), "more range"));
    }
    add_section("Ranges" + in(process), table.text());
  }

  void add_processes() {
    Table table(
        {"RANK", "HOST", "PID", "PEAK", "NEVER FREED", "ALLOCATIONS", "REFUSALS", "LARGEST AT ITS PEAK"});
    for (const ProcessSummary& one : processes_) {
      const auto ranked = rank_sites(analysis_.stacks, {&one, 1}, &Usage::at_peak);
      table.add({one.process.rank < 0 ? "-" : std::to_string(one.process.rank), one.process.host,
                 std::to_string(one.process.pid), size_text(one.device.peak_bytes),
                 size_text(one.device.leaked_bytes),
                 std::to_string(one.device.allocations + one.host.allocations),
                 std::to_string(one.refusal_count),
                 ranked.empty() ? "" : analysis_.stacks.frame_of_site(ranked.front().site).short_text()});
    }
    add_section("Processes; --rank or --pid gives the whole report of one", table.text());
  }

  const analysis::Analysis& analysis_;
  std::span<const ProcessSummary> processes_;
  const Style& style_;
  std::string text_;
};

}  // namespace

std::string report_text(const analysis::Analysis& analysis, const Style& style) {
  return TextReport(analysis, style).text();
}

}  // namespace hbmshim::report
