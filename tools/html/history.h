// The state of one device at many moments, as the changes from each moment to the next. Every event is a
// moment until there are too many; then moments are joined, and blocks that came and went in between cancel
// out. The moments that remain are still exact.
#pragma once

#include <cstdint>
#include <limits>
#include <utility>
#include <vector>

#include "tools/export/levels.h"

namespace hbmshim::html {

// Anything that holds bytes: a row of the table, a page of the pool, a chunk. Numbered from 0.
using CellId = std::uint32_t;
inline constexpr CellId kNoCell = std::numeric_limits<CellId>::max();

// What is added to a cell. The sums wrap around, and are read as signed.
struct Change {
  CellId cell = 0;
  std::uint32_t tag = 0;  // what a cell with one block knows about it
  std::uint64_t bytes = 0;
  std::uint64_t blocks = 0;

  [[nodiscard]] Change undone() const { return {cell, 0 - tag, 0 - bytes, 0 - blocks}; }
};

class History {
 public:
  // In the unit of size(). Up to twice as much may gather between calls of limit().
  explicit History(std::size_t most) : most_(most), parts_(most / 8 + 1), crowded_at_(2 * most) {}

  // First the changes of an event, then the level that it led to.
  void add(const Change& change);
  void add(const exports::Level& level);
  // Adds a change to an earlier event. It shows in changes() after the next limit().
  void amend(std::uint64_t event, const Change& change);
  void unpin(std::uint64_t event);

  // False if even the peak and the end are too much.
  bool limit(std::size_t most);
  // Adds each cell to `targets[cell]`, or drops it for kNoCell.
  void merge_cells(const std::vector<CellId>& targets);

  // Roughly in proportion to the bytes in the page.
  [[nodiscard]] std::size_t size() const {
    return changes_.size() + amendments_.size() + 2 * moments_.size();
  }
  [[nodiscard]] const std::vector<exports::Level>& moments() const { return moments_; }
  // For each moment, the number of changes up to it.
  [[nodiscard]] const std::vector<std::size_t>& ends() const { return ends_; }
  [[nodiscard]] const std::vector<Change>& changes() const { return changes_; }

 private:
  void insert_amendments();
  void keep(const std::vector<bool>& chosen);

  std::size_t most_;
  std::size_t parts_;  // for choose_levels(); it only falls
  std::size_t crowded_at_;
  std::size_t cell_count_ = 0;
  std::vector<exports::Level> moments_;
  std::vector<std::size_t> ends_;
  std::vector<Change> changes_;
  std::vector<std::pair<std::uint64_t, Change>> amendments_;  // with their events
};

}  // namespace hbmshim::html
