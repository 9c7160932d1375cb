// Tables for a terminal.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace hbmshim {

// Each column is aligned to the right, but for the last. That one is neither padded nor cut, so it is the
// place for names and commands. A row may be short, its cells may be empty, and no line ends in a space.
//
// Cells are written as they are, so a user's text must be printable already (shim/config/printable.h). A
// cell's width is its number of UTF-8 characters, whatever the program's locale.
class Table {
 public:
  using Row = std::vector<std::string>;

  enum class Spacing : std::uint8_t {
    kWide,   // two spaces before each column, the first included
    kTight,  // one between columns, and two before the last
  };

  // There must be a title for each column, and at least one column. `least_widths` are those of the first
  // columns. They keep a table that is redrawn from shifting as its figures change.
  explicit Table(Row titles, std::vector<std::size_t> least_widths = {}, Spacing spacing = Spacing::kWide);

  // Cells beyond the last column are left out.
  void add(Row row);
  // A row with only the last column.
  void add_below(std::string text);

  // Without newlines.
  [[nodiscard]] std::vector<std::string> lines() const;
  [[nodiscard]] std::string text() const;

 private:
  Spacing spacing_;
  std::vector<std::size_t> widths_;
  std::vector<Row> rows_;
};

}  // namespace hbmshim
