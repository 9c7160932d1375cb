#include "tracer/paging/text.h"

#include <algorithm>

#include "text/size.h"
#include "text/table.h"
#include "tracer/paging/words.h"

namespace hbmshim::paging {
namespace {

using enum trace::PageEventKind;

constexpr std::size_t kLineWidth = 100;

std::string with_commas(std::uint64_t number) {
  std::string text = std::to_string(number);
  for (std::size_t end = text.size(); end > 3; end -= 3) text.insert(end - 3, ",");
  return text;
}

std::string transfers_text(const Count& count) {
  if (count.amount == 0) return "0 bytes";
  std::string text = with_commas(count.amount) + " bytes in " + counted(count.events, "transfer") + " and " +
                     time_text(count.ns);
  const char* separator = ": ";
  for (std::size_t cause = 0; cause < trace::kCauseCount; ++cause) {
    if (count.by_cause[cause] == 0) continue;
    text.append(std::exchange(separator, ", ")).append(key_of(static_cast<trace::Cause>(cause)));
    text.append(" ").append(size_text(count.by_cause[cause]));
  }
  return text;
}

std::string total_text(trace::PageEventKind kind, const Count& count) {
  if (is_transfer(kind)) return transfers_text(count);
  if (kind == kGpuFault) return counted(count.amount, "group") + " in " + time_text(count.ns);
  return std::to_string(count.events) + (count.ns > 0 ? " for " + time_text(count.ns) : "");
}

std::string wrapped(std::string_view text, std::string_view indent) {
  std::string lines;
  while (!text.empty()) {
    const std::size_t room = kLineWidth - indent.size();
    const std::size_t end = text.size() <= room ? text.size() : std::min(text.rfind(' ', room), text.size());
    lines.append(indent).append(text.substr(0, end)).append("\n");
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return lines;
}

}  // namespace

std::string totals_text(const Figures& totals, const Coverage& coverage) {
  if (!coverage.collected()) return "  Migrations and faults: unavailable\n";
  constexpr std::array<std::string_view, trace::kPageEventKindCount> kTitles = {
      "To the GPU    ", "To the host   ", "Between GPUs  ", "CPU faults    ",
      "GPU faults    ", "Thrashing     ", "Throttling    ", "Remote maps   "};
  std::string text;
  for (std::size_t index = 0; index < kTitles.size(); ++index) {
    const auto kind = static_cast<trace::PageEventKind>(index);
    text.append("  ").append(kTitles[index]);
    text.append(coverage.has(kind) ? total_text(kind, totals[kind]) : "unavailable").append("\n");
  }
  const std::string caveat = coverage.caveat();
  return caveat.empty() ? text : text + wrapped("Note: " + caveat + ".", "  ");
}

std::string table_text(std::span<const Row> rows, const Coverage& coverage, std::size_t most,
                       std::string_view count_title) {
  const bool has_peers =
      std::ranges::any_of(rows, [](const Row& row) { return row.tally.figures[kBetweenDevices].amount > 0; });
  Table::Row titles;
  std::vector<Table::Row> cells(std::min(most, rows.size()));
  const auto add_column = [&](std::string_view title, const auto& cell) {
    titles.emplace_back(title);
    for (std::size_t i = 0; i < cells.size(); ++i) cells[i].push_back(cell(rows[i]));
  };
  const auto add_counted = [&](std::string_view title, trace::PageEventKind kind, const auto& cell) {
    add_column(title,
               [&](const Row& row) { return coverage.has(kind, row.tally.figures) ? cell(row) : "n/a"; });
  };
  const auto add_amount = [&](std::string_view title, trace::PageEventKind kind) {
    add_counted(title, kind,
                [&](const Row& row) { return amount_text(kind, row.tally.figures[kind].amount); });
  };
  add_amount("TO GPU", kToDevice);
  add_amount("TO HOST", kToHost);
  if (has_peers) add_amount("BETWEEN", kBetweenDevices);
  add_counted("COPYING", kToDevice,
              [](const Row& row) { return time_text(row.tally.figures.transfer_ns()); });
  add_amount("CPU FAULTS", kCpuFault);
  add_amount("GPU FAULTS", kGpuFault);
  add_counted("GPU WAIT", kGpuFault,
              [](const Row& row) { return time_text(row.tally.figures[kGpuFault].ns); });
  add_column("SIZE", [](const Row& row) { return row.tally.bytes > 0 ? size_text(row.tally.bytes) : "-"; });
  if (!count_title.empty())
    add_column(count_title, [](const Row& row) { return std::to_string(row.tally.regions); });
  add_column("FROM", [](const Row& row) { return row.place; });
  Table table(std::move(titles));
  for (Table::Row& row : cells) table.add(std::move(row));
  return table.text() + (rows.size() > most ? "  and " + std::to_string(rows.size() - most) + " more\n" : "");
}

std::string advice_text(std::span<const Row> rows, std::size_t most) {
  std::string text;
  std::size_t count = 0;
  for (const Row& row : rows) {
    for (const Advice& advice : row.advice) {
      if (++count > most) continue;
      text.append("  ").append(title_of(advice.kind)).append(": ").append(row.place).append("\n");
      text.append(wrapped(advice.evidence, "    ")).append(wrapped(advice.remedy, "    "));
    }
  }
  return count > most ? text + "  and " + std::to_string(count - most) + " more\n" : text;
}

}  // namespace hbmshim::paging
