// Sums page events by time, address and kind. They may come in any order, and the cells grow as needed to
// stay few.
#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <set>

#include "tracer/format/decoding.h"
#include "tracer/format/managed.h"

namespace hbmshim::exports {

// Nothing for other records, and for kinds of event that are newer than this reader.
std::optional<trace::PageEvent> page_event_in(const trace::RawRecord& raw);

class PageGrid {
 public:
  struct Place {
    std::uint64_t column = 0;  // the time, in units of column_ns()
    std::uint64_t row = 0;     // the address, in units of row_bytes()
    trace::PageEventKind kind = trace::PageEventKind::kToDevice;

    auto operator<=>(const Place&) const = default;
  };

  struct Sum {
    std::uint64_t amount = 0;
    std::uint64_t region = 0;  // one of those that added to it
  };

  // Rows count only if they are in use; columns from the first in use to the last.
  PageGrid(std::size_t most_columns, std::size_t most_rows)
      : most_columns_(most_columns), most_rows_(most_rows) {}

  void add(const trace::PageEvent& event);
  void limit(std::size_t most_cells);

  [[nodiscard]] const std::map<Place, Sum>& cells() const { return cells_; }
  [[nodiscard]] const std::set<std::uint64_t>& rows() const { return rows_; }
  [[nodiscard]] std::uint64_t columns() const;
  [[nodiscard]] std::uint64_t column_ns() const { return std::uint64_t{1} << time_shift_; }
  [[nodiscard]] std::uint64_t row_bytes() const { return std::uint64_t{1} << address_shift_; }

 private:
  // Doubles the width of columns, or the height of rows. False if they are as large as they can be.
  bool coarsen(bool columns);

  std::size_t most_columns_;
  std::size_t most_rows_;
  int time_shift_ = 10;
  int address_shift_ = 12;
  std::map<Place, Sum> cells_;
  std::set<std::uint64_t> rows_;
};

}  // namespace hbmshim::exports
