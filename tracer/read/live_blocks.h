// The blocks that are alive, found by id in constant time. Those that are gone cost less than a byte each.
#pragma once

#include <bit>
#include <cstdint>
#include <optional>
#include <vector>

#include "tracer/read/replay.h"

namespace hbmshim::analysis {

class LiveBlocks {
 public:
  // Ids must count up from 1.
  const Block& add(const Block& block) {
    if (block.id / kPageIds == pages_.size()) {
      if (!pages_.empty()) pages_.back().shrink();
      pages_.emplace_back().blocks.reserve(kPageIds);
    }
    Page& page = pages_.back();
    page.stored |= bit_of(block.id);
    page.alive |= bit_of(block.id);
    return page.blocks.emplace_back(block);
  }

  // Null if it is not alive.
  Block* find(std::uint64_t id) {
    if (id / kPageIds >= pages_.size()) return nullptr;
    Page& page = pages_[id / kPageIds];
    if ((page.alive & bit_of(id)) == 0) return nullptr;
    return &page.blocks[static_cast<std::size_t>(std::popcount(page.stored & (bit_of(id) - 1)))];
  }

  // Nothing if it is not alive.
  std::optional<Block> remove(std::uint64_t id) {
    const Block* found = find(id);
    if (found == nullptr) return std::nullopt;
    const Block block = *found;
    Page& page = pages_[id / kPageIds];
    page.alive &= ~bit_of(id);
    if (&page != &pages_.back()) page.shrink();
    return block;
  }

  template <typename Visit>
  void for_each(const Visit& visit) const {
    for (const Page& page : pages_) page.for_each(visit);
  }

 private:
  static constexpr std::uint64_t kPageIds = 64;

  static std::uint64_t bit_of(std::uint64_t id) { return std::uint64_t{1} << id % kPageIds; }

  struct Page {
    std::uint64_t stored = 0;  // a bit for each id that is in `blocks`
    std::uint64_t alive = 0;
    std::vector<Block> blocks;

    template <typename Visit>
    void for_each(const Visit& visit) const {
      for (const Block& block : blocks) {
        if ((alive & bit_of(block.id)) != 0) visit(block);
      }
    }

    // Once at most a quarter of its room is in use.
    void shrink() {
      const auto count = static_cast<std::size_t>(std::popcount(alive));
      if (count > blocks.capacity() / 4) return;
      std::vector<Block> kept;
      kept.reserve(count);
      for_each([&](const Block& block) { kept.push_back(block); });
      blocks = std::move(kept);
      stored = alive;
    }
  };

  std::vector<Page> pages_;
};

}  // namespace hbmshim::analysis
