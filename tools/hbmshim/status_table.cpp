#include "tools/hbmshim/status_table.h"

#include <algorithm>
#include <iterator>
#include <span>

#include "shim/config/printable.h"
#include "text/size.h"
#include "text/table.h"
#include "tools/hbmshim/card_table.h"
#include "tools/hbmshim/groups.h"
#include "tools/hbmshim/quantities.h"

namespace hbmshim::command {
namespace {

constexpr std::size_t kPidWidth = 7;
constexpr std::size_t kNarrowestFigure = 6;
constexpr std::size_t kShortestCommand = 12;
constexpr std::size_t kPagingWidth = 12;

// A column has room for its usual figures, so that it stays in place while `top` redraws it.
std::size_t column_width(const Quantity& quantity) {
  return std::max(quantity.column.size(), kNarrowestFigure);
}

std::span<const Quantity> columns_within(std::size_t width) {
  std::size_t used = kPidWidth + kShortestCommand;
  std::size_t count = 0;
  for (const Quantity& quantity : kQuantities) {
    used += 1 + column_width(quantity);
    if (count > 0 && used > width) break;
    ++count;
  }
  return std::span(kQuantities).first(count);
}

std::string figure_text(const auto& quantity, std::uint64_t value) {
  return quantity.kind == Quantity::Kind::kCount ? std::to_string(value) : mib_figure(value);
}

Table::Row table_row(std::string first, const auto& columns, const auto& cell, std::string last = "") {
  Table::Row row = {std::move(first)};
  for (const auto& quantity : columns) row.push_back(cell(quantity));
  row.push_back(std::move(last));
  return row;
}

Table process_table(const auto& columns, const auto& width_of, std::string last_title = "") {
  std::vector<std::size_t> widths = {kPidWidth};
  for (const auto& quantity : columns) widths.push_back(width_of(quantity));
  const auto title = [](const auto& quantity) { return std::string(quantity.column); };
  return Table(table_row("PID", columns, title, std::move(last_title)), std::move(widths),
               Table::Spacing::kTight);
}

std::string card_heading(const ledger::CardReport& card) {
  const std::uint64_t charge = kCharge.total(card);
  std::string text = "Device " + std::to_string(card.ordinal) + ": " + mib_figure(charge);
  if (card.limit == ledger::kNoLimit) {
    text += " MiB, no limit";
  } else {
    text += " MiB of " + mib_figure(card.limit) + " MiB" + (charge > card.limit ? ", over the limit" : "");
  }
  return text + " (" + config::printable(card.uuid) + ")";
}

void add_paging(const ledger::CardReport& card, std::vector<std::string>& lines) {
  if (std::ranges::none_of(card.members, &ledger::MemberReport::wants_paging)) return;
  Table table = process_table(kPagingQuantities, [](const PagingQuantity&) { return kPagingWidth; });
  for (const ledger::MemberReport& member : card.members) {
    if (!member.wants_paging) continue;
    const auto figure = [&](const PagingQuantity& quantity) {
      return member.paging ? figure_text(quantity, *member.paging.*quantity.figure) : "unavailable";
    };
    table.add(table_row(std::to_string(member.pid), kPagingQuantities, figure));
  }
  std::ranges::move(table.lines(), std::back_inserter(lines));
}

void add_card(ledger::CardReport card, std::span<const Quantity> columns, std::vector<std::string>& lines) {
  lines.push_back(card_heading(card));
  if (card.members.empty()) return;
  std::stable_sort(card.members.begin(), card.members.end(),
                   [](const auto& left, const auto& right) { return left.charge > right.charge; });

  Table table = process_table(columns, column_width, "COMMAND");
  for (const ledger::MemberReport& member : card.members) {
    const auto figure = [&](const Quantity& quantity) { return figure_text(quantity, quantity.of(member)); };
    table.add(table_row(std::to_string(member.pid), columns, figure, config::printable(member.command)));
  }
  const auto total = [&](const Quantity& quantity) {
    return quantity.adds_up() ? figure_text(quantity, quantity.total(card)) : "-";
  };
  table.add(table_row("total", columns, total));
  std::ranges::move(table.lines(), std::back_inserter(lines));
  add_paging(card, lines);
}

}  // namespace

std::vector<std::string> status_lines(const Overview& overview, std::size_t width) {
  std::vector<std::string> lines = card_lines(overview.cards);
  if (overview.survey.groups.empty()) {
    if (!lines.empty()) lines.emplace_back();
    lines.emplace_back(geteuid() == 0 ? "No group is running." : "No group of yours is running.");
  }
  for (const ledger::GroupReport& group : overview.survey.groups) {
    if (!lines.empty()) lines.emplace_back();
    const std::string owner = group.home.user != geteuid() ? " of " + shown_user(group.home.user) : "";
    lines.push_back("Group " + shown_name(group.name) + owner + " (sizes in MiB)");
    for (const ledger::CardReport& card : group.cards) add_card(card, columns_within(width), lines);
  }
  return lines;
}

}  // namespace hbmshim::command
