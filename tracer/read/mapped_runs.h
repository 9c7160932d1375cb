// Which parts of one pool's addresses have memory behind them: whole chunks, and the pieces of split ones.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "tracer/format/records.h"

namespace hbmshim::analysis {

class MappedRuns {
 public:
  struct Change {
    std::uint64_t offset = 0;  // from the pool's base
    std::uint64_t bytes = 0;
    bool comes = false;
  };

  // Each returns the runs that went, each whole, and those that came, which include what is left of the
  // former. They throw TraceError for a range that no pool can have.
  std::vector<Change> follow(const trace::PoolOpened& pool, const trace::Chunk& chunk);
  std::vector<Change> follow(const trace::PagesGone& pages);

  [[nodiscard]] std::uint64_t bytes() const { return bytes_; }
  [[nodiscard]] bool has(std::uint64_t offset) const;

 private:
  std::vector<Change> unmap(std::uint64_t start, std::uint64_t end);
  void map(std::uint64_t start, std::uint64_t end, std::vector<Change>& changes);

  std::map<std::uint64_t, std::uint64_t> ends_;  // by start; neighbours are never joined
  std::uint64_t bytes_ = 0;
};

}  // namespace hbmshim::analysis
