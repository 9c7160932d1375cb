#include "tools/hbmshim/card_table.h"

#include <algorithm>
#include <iterator>

#include "shim/config/printable.h"
#include "text/size.h"
#include "text/table.h"
#include "tools/hbmshim/groups.h"

namespace hbmshim::command {
namespace {

std::string heading(const CardOverview& card) {
  return "Card" + (card.index ? " " + std::to_string(*card.index) : "") + ": " +
         (card.used ? mib_figure(*card.used) + " MiB of " : "") + mib_figure(card.capacity) + " MiB (" +
         config::printable(card.uuid) + ")";
}

Table::Row row_of(const CardProcess& process) {
  const meeting::Seat* seat = process.seat ? &*process.seat : nullptr;
  return {std::to_string(process.pid),
          process.user ? shown_user(*process.user) : "?",
          process.held ? mib_figure(*process.held) : "?",
          seat != nullptr ? mib_figure(process.unused()) : "-",
          seat != nullptr && seat->record.limit != 0 ? mib_figure(seat->record.limit) : "-",
          seat != nullptr && !seat->group().empty() ? shown_name(seat->group()) : "-",
          seat == nullptr                                      ? "no shim"
          : process.is_unresponsive() && !process.is_waiting() ? "no answer"
                                                               : std::string(process.state()),
          config::printable(process.command)};
}

void add_swap_remarks(const CardProcess& process, const std::string& subject,
                      std::vector<std::string>& lines) {
  const meeting::SwapRecord swap = process.swap();
  if (swap.to_move > 0)
    lines.push_back(subject + " has copied " + mib_figure(swap.moved) + " of " + mib_figure(swap.to_move) +
                    " MiB.");
  if (swap.tenure.residence != meeting::Residence::kOnCard) {
    const std::uint64_t rest = process.unmovable() - swap.holding.pinned;
    lines.push_back(subject + " has " + mib_figure(swap.holding.swapped) + " MiB off the card.");
    if (swap.holding.pinned > 0)
      lines.push_back("  " + mib_figure(swap.holding.pinned) +
                      " MiB stay, as they are exported or marked for a peer.");
    if (rest > 0)
      lines.push_back("  " + mib_figure(rest) +
                      " MiB stay with the driver: context, modules and its own blocks.");
  }
  if (const meeting::SwapTotals& totals = swap.totals; totals.departures > 0) {
    lines.push_back(subject + ", swap-outs: " + std::to_string(totals.departures) + "; copied " +
                    mib_figure(totals.copied_out) + " MiB out, " + mib_figure(totals.copied_in) +
                    " in; held " + std::to_string(totals.held_ns / 1'000'000) + " ms.");
  }
  if (!swap.obstacle().empty()) {
    lines.push_back(
        subject +
        (swap.tenure.residence != meeting::Residence::kOnCard ? " is held up: " : " could not leave: ") +
        config::printable(swap.obstacle()) + ".");
  }
}

void add_remarks(const CardProcess& process, std::vector<std::string>& lines) {
  const std::string subject = "Process " + std::to_string(process.pid);
  add_swap_remarks(process, subject, lines);
  if (process.is_waiting()) {
    lines.push_back(subject + " has been waiting for " +
                    (process.waits_for() > 0 ? mib_figure(process.waits_for()) + " MiB" : "room") + " for " +
                    std::to_string(process.waiting_seconds()) + " s.");
  }
  if (process.seat && process.is_unresponsive()) {
    lines.push_back(subject + (process.seat->is_stopped ? " is stopped" : " does not answer") +
                    ", so nobody can have its " + mib_figure(process.unused()) + " MiB of unused memory.");
  }
}

}  // namespace

std::vector<std::string> card_lines(const std::vector<CardOverview>& cards) {
  std::vector<std::string> lines;
  for (const CardOverview& card : cards) {
    lines.push_back(heading(card));
    if (card.processes.empty()) continue;
    Table table({"PID", "USER", "HELD", "UNUSED", "LIMIT", "GROUP", "STATE", "COMMAND"},
                {7, 8, 6, 6, 6, 5, 9}, Table::Spacing::kTight);
    for (const CardProcess& process : card.processes) table.add(row_of(process));
    std::ranges::move(table.lines(), std::back_inserter(lines));
    for (const CardProcess& process : card.processes) add_remarks(process, lines);
  }
  return lines;
}

}  // namespace hbmshim::command
