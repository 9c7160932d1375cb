#include "text/table.h"

#include <algorithm>
#include <utility>

namespace hbmshim {
namespace {

std::size_t cell_width(const std::string& cell) {
  const auto starts_character = [](char byte) { return (byte & 0xc0) != 0x80; };
  return static_cast<std::size_t>(std::ranges::count_if(cell, starts_character));
}

}  // namespace

Table::Table(Row titles, std::vector<std::size_t> least_widths, Spacing spacing)
    : spacing_(spacing), widths_(std::move(least_widths)) {
  widths_.resize(titles.size());
  add(std::move(titles));
}

void Table::add(Row row) {
  row.resize(widths_.size());
  for (std::size_t column = 0; column < row.size(); ++column) {
    widths_[column] = std::max(widths_[column], cell_width(row[column]));
  }
  rows_.push_back(std::move(row));
}

void Table::add_below(std::string text) { rows_.emplace_back(widths_.size()).back() = std::move(text); }

std::vector<std::string> Table::lines() const {
  std::vector<std::string> result;
  for (const Row& row : rows_) {
    std::string& line = result.emplace_back();
    for (std::size_t column = 0; column < row.size(); ++column) {
      const bool is_last = column + 1 == row.size();
      const std::size_t gap = spacing_ == Spacing::kWide || is_last ? 2 : std::min<std::size_t>(column, 1);
      line.append(gap + (is_last ? 0 : widths_[column] - cell_width(row[column])), ' ').append(row[column]);
    }
    line.erase(line.find_last_not_of(' ') + 1);
  }
  return result;
}

std::string Table::text() const {
  std::string result;
  for (const std::string& line : lines()) result.append(line).append("\n");
  return result;
}

}  // namespace hbmshim
