// Which region of managed memory was at an address at a time. Records come late, so it knows the recent past.
#pragma once

#include <cstdint>
#include <deque>
#include <limits>
#include <map>
#include <optional>
#include <vector>

namespace hbmshim::uvm {

class RegionHistory {
 public:
  static constexpr std::uint64_t kForever = std::numeric_limits<std::uint64_t>::max();
  // The driver manages memory in blocks of this size, and moves a block's unused pages along with the others.
  static constexpr std::uint64_t kBlock = std::uint64_t{2} << 20;
  // By how much CUPTI's clock may differ from ours.
  static constexpr std::uint64_t kSkewNs = 1'000'000;

  struct Region {
    std::uint64_t id = 0;
    std::uint64_t address = 0;
    std::uint64_t bytes = 0;
    std::uint64_t since_ns = 0;
    std::uint64_t until_ns = kForever;
    const void* owner = nullptr;

    [[nodiscard]] std::uint64_t end() const { return address + bytes; }
  };

  struct Piece {
    std::uint64_t region;
    std::uint64_t address;
    std::uint64_t bytes;

    bool operator==(const Piece&) const = default;
  };

  // Every other region that overlaps it must have ended by its beginning.
  void add(const Region& region);
  void end(std::uint64_t address, std::uint64_t time_ns);
  // Forgets the region that ended first, if that was before `time_ns`, and returns it.
  std::optional<Region> forget_one(std::uint64_t time_ns);
  [[nodiscard]] std::size_t ended_count() const { return ended_.size(); }

  [[nodiscard]] std::vector<Region> live_in(std::uint64_t address, std::uint64_t end) const;

  // Shares out a range among the regions that were there. What lies between them goes to a neighbour, so that
  // the pieces add up to the range. Empty if no region was in any of its blocks.
  [[nodiscard]] std::vector<Piece> cut(std::uint64_t address, std::uint64_t bytes,
                                       std::uint64_t time_ns) const;

 private:
  [[nodiscard]] std::vector<const Region*> present(std::uint64_t address, std::uint64_t end,
                                                   std::uint64_t time_ns) const;

  using Histories = std::map<std::uint64_t, std::deque<Region>>;  // by address; the oldest first
  // By the bit width of their size, which bounds how far below an address a region that covers it can begin.
  std::map<int, Histories> by_width_;
  std::map<std::uint64_t, Region*> live_;
  std::deque<const Region*> ended_;
};

}  // namespace hbmshim::uvm
