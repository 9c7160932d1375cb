#include "tools/hbmshim/status_table.h"

#include <algorithm>

#include "shim/config/printable.h"
#include "tools/hbmshim/groups.h"
#include "tools/hbmshim/quantities.h"

namespace hbmshim::command {
namespace {

constexpr std::size_t kPidWidth = 7;
constexpr std::size_t kNarrowestFigure = 6;
constexpr std::size_t kShortestCommand = 12;
constexpr std::size_t kPagingWidth = 12;

std::size_t column_width(const Quantity& quantity) {
  return 1 + std::max(quantity.column.size(), kNarrowestFigure);
}

std::size_t columns_within(std::size_t width) {
  std::size_t used = kPidWidth + kShortestCommand;
  std::size_t count = 0;
  for (const Quantity& quantity : kQuantities) {
    used += column_width(quantity);
    if (count > 0 && used > width) break;
    ++count;
  }
  return count;
}

std::string right_aligned(const std::string& text, std::size_t width) {
  return std::string(saturating_sub(width, text.size()), ' ') + text;
}

std::string figure_text(const auto& quantity, std::uint64_t value) {
  return quantity.kind == Quantity::Kind::kCount ? std::to_string(value) : mib_number(value);
}

template <typename Cell>
std::string table_row(const std::string& first, std::size_t columns, const Cell& cell,
                      const std::string& last) {
  std::string row = right_aligned(first, kPidWidth);
  for (std::size_t index = 0; index < columns; ++index) {
    row.append(" ").append(right_aligned(cell(kQuantities[index]), column_width(kQuantities[index]) - 1));
  }
  return last.empty() ? row : row + "  " + last;
}

std::string card_heading(const ledger::CardReport& card) {
  const std::uint64_t charge = kCharge.total(card);
  std::string text = "Device " + std::to_string(card.ordinal) + ": " + mib_number(charge);
  if (card.limit == ledger::kNoLimit) {
    text += " MiB, no limit";
  } else {
    text += " MiB of " + limit_text(card.limit) + (charge > card.limit ? ", over the limit" : "");
  }
  return text + " (" + config::printable(card.uuid) + ")";
}

void add_paging(const ledger::CardReport& card, std::vector<std::string>& lines) {
  if (std::ranges::none_of(card.members, &ledger::MemberReport::wants_paging)) return;
  const auto add_row = [&](const std::string& first, const auto& cell) {
    std::string& row = lines.emplace_back(right_aligned(first, kPidWidth));
    for (const PagingQuantity& quantity : kPagingQuantities)
      row.append(" ").append(right_aligned(cell(quantity), kPagingWidth));
  };
  add_row("PID", [](const PagingQuantity& quantity) { return std::string(quantity.column); });
  for (const ledger::MemberReport& member : card.members) {
    if (!member.wants_paging) continue;
    add_row(std::to_string(member.pid), [&](const PagingQuantity& quantity) {
      return member.paging ? figure_text(quantity, *member.paging.*quantity.figure) : "unavailable";
    });
  }
}

void add_card(ledger::CardReport card, std::size_t columns, std::vector<std::string>& lines) {
  lines.push_back(card_heading(card));
  if (card.members.empty()) return;
  std::stable_sort(card.members.begin(), card.members.end(),
                   [](const auto& left, const auto& right) { return left.charge > right.charge; });

  const auto title = [](const Quantity& quantity) { return std::string(quantity.column); };
  lines.push_back(table_row("PID", columns, title, "COMMAND"));
  for (const ledger::MemberReport& member : card.members) {
    const auto figure = [&](const Quantity& quantity) { return figure_text(quantity, quantity.of(member)); };
    lines.push_back(
        table_row(std::to_string(member.pid), columns, figure, config::printable(member.command)));
  }
  const auto total = [&](const Quantity& quantity) {
    return quantity.adds_up() ? figure_text(quantity, quantity.total(card)) : "-";
  };
  lines.push_back(table_row("total", columns, total, ""));
  add_paging(card, lines);
}

}  // namespace

std::vector<std::string> status_lines(const std::vector<ledger::GroupReport>& groups, std::size_t width) {
  if (groups.empty()) return {"No group is running. Only jobs with a limit or a group are listed."};
  std::vector<std::string> lines;
  for (const ledger::GroupReport& group : groups) {
    if (!lines.empty()) lines.emplace_back();
    lines.push_back("Group " + shown_name(group.name) + " (sizes in MiB)");
    for (const ledger::CardReport& card : group.cards) add_card(card, columns_within(width), lines);
  }
  return lines;
}

}  // namespace hbmshim::command
