// A heap with imaginary chunks behind it, so that a test can follow where each chunk is mapped.
#pragma once

#include <map>
#include <optional>

#include "shim/heap/growth.h"

namespace hbmshim::heap {

class PaperCard {
 public:
  PaperCard(std::uint64_t card_bytes, Geometry::Cut cut) : heap(Geometry::for_card(card_bytes, cut)) {}

  std::uint64_t chunk_bytes() const { return heap.geometry().chunk_bytes; }
  std::uint64_t creatable() const { return heap.geometry().card_bytes / chunk_bytes() - chunks_.size(); }

  void map_ahead(std::uint64_t count) {
    for (; count > 0 && creatable() > 0; --count) {
      const Slot slot = heap.next_slot(0, false);
      chunks_[slot] = ++last_chunk_;
      heap.add_chunk(slot);
    }
  }

  std::size_t give_back(std::size_t count) {
    const std::vector<Slot> slots = heap.take_idle_chunks(count);
    for (const Slot slot : slots) chunks_.erase(slot);
    return slots.size();
  }

  // As the pool does it. Mapping stops after `working_maps` chunks, as if the driver had refused.
  std::optional<std::uint64_t> allocate(std::uint64_t bytes, void* owner = nullptr, Slot working_maps = ~0U) {
    if (const auto offset = heap.allocate(bytes, owner)) return offset;
    if (const auto offset = heap.allocate(bytes, owner, true)) return offset;
    const auto growth = Growth::begin(heap, bytes, creatable());
    if (!growth) return std::nullopt;
    for (Slot i = 0; i < std::min(growth->slot_count(), working_maps); ++i) {
      const bool moved = i < growth->donors().size();
      const int chunk = moved ? chunks_.extract(growth->donors()[i]).mapped() : ++last_chunk_;
      if (!chunks_.emplace(growth->first_slot() + i, chunk).second) std::abort();  // the slot was taken
      remapped += moved ? 1 : 0;
    }
    growth->finish(heap, [&](Slot slot) { return chunks_.contains(slot); });
    return heap.allocate(bytes, owner, true);
  }

  void free(std::uint64_t offset) { heap.release(heap.retire(offset).value()); }

  // The chunks behind a range, 0 where there is none. Contents are intact as long as these stay the same.
  std::vector<int> chunks_behind(std::uint64_t offset, std::uint64_t bytes) const {
    std::vector<int> found;
    for (auto slot = offset / chunk_bytes(); slot < divide_up(offset + bytes, chunk_bytes()); ++slot) {
      const auto chunk = chunks_.find(static_cast<Slot>(slot));
      found.push_back(chunk != chunks_.end() ? chunk->second : 0);
    }
    return found;
  }
  std::uint64_t mapped_bytes() const { return chunks_.size() * chunk_bytes(); }

  Heap heap;
  std::size_t remapped = 0;

 private:
  std::map<Slot, int> chunks_;
  int last_chunk_ = 0;
};

}  // namespace hbmshim::heap
