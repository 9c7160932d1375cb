// A heap with imaginary memory behind it, so that a test can follow where each page's contents are.
#pragma once

#include <algorithm>
#include <map>
#include <numeric>
#include <optional>
#include <span>
#include <stdexcept>
#include <utility>

#include "shim/heap/growth.h"

namespace hbmshim::heap {

// It throws where the driver would refuse: on mapping over an extent, and on unmapping part of one.
class PaperCard {
 public:
  PaperCard(std::uint64_t card_bytes, Geometry::Cut cut)
      : heap(Geometry::for_card(card_bytes, cut)), contents_(heap.geometry().address_bytes() / kPage) {}

  std::uint64_t chunk_bytes() const { return heap.geometry().chunk_bytes; }
  std::uint64_t creatable() const { return (heap.geometry().card_bytes - mapped_bytes_) / chunk_bytes(); }

  void map_ahead(std::uint64_t count) {
    for (; count > 0 && creatable() > 0; --count) {
      const Slot slot = heap.next_slot(0, false);
      if (slot == heap.geometry().slots) return;
      map(pages_of(slot), fresh_chunk());
      heap.add_chunk(slot);
    }
  }

  std::size_t give_back(std::size_t count) {
    const std::vector<Slot> slots = heap.take_idle_chunks(count);
    for (const Slot slot : slots) unmap(pages_of(slot));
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
      map(pages_of(growth->first_slot() + i), moved ? unmap(pages_of(growth->donors()[i])) : fresh_chunk());
      remapped += moved ? 1 : 0;
    }
    growth->finish(heap, [&](Slot slot) { return extents_.contains(pages_of(slot).start); });
    return heap.allocate(bytes, owner, true);
  }

  void free(std::uint64_t offset) { heap.release(heap.retire(offset).value()); }

  // As Splitter::split does it, and returns the holes. Unless the driver `works`, they go back to the heap.
  std::vector<Range> split(Range extent, bool works) {
    std::vector<Range> holes = heap.take_free_pages(extent);
    if (!works) {
      for (const Range hole : holes) heap.add_pages(hole);
      return holes;
    }
    const std::vector<int> old = unmap(extent);
    std::uint32_t start = extent.start;
    const auto keep_until = [&](std::uint32_t end) {
      if (end > start) map({start, end - start}, std::span(old).subspan(start - extent.start, end - start));
    };
    for (const Range hole : holes) {
      keep_until(hole.start);
      start = hole.end();
    }
    keep_until(extent.end());
    return holes;
  }

  // As Pool::sweep_pieces does it, for all pieces.
  void sweep_pieces(bool works) {
    heap.trim();
    for (const Range piece : pieces()) {
      if (heap.is_free(piece)) split(piece, works);
    }
  }

  std::optional<Range> extent_around(std::uint32_t page) const {
    if (contents_.at(page) == 0) return std::nullopt;
    return std::prev(extents_.upper_bound(page))->second;
  }
  std::vector<Range> extents() const {
    std::vector<Range> found;
    found.reserve(extents_.size());
    for (const auto& [start, extent] : extents_) found.push_back(extent);
    return found;
  }
  std::vector<Range> pieces() const {
    std::vector<Range> found = extents();
    std::erase_if(found, [&](Range extent) { return extent.size * kPage == chunk_bytes(); });
    return found;
  }
  // The most slots in a row that hold no extent.
  Slot widest_gap() const {
    Slot widest = 0;
    Slot from = 0;
    for (const auto& [start, extent] : extents_) {
      const Slot slot = start / heap.geometry().chunk_pages();
      if (slot > from) widest = std::max(widest, slot - from);
      from = slot + 1;
    }
    return std::max(widest, heap.geometry().slots - from);
  }

  // A number for each page of a range, 0 where none is mapped. It stands for the page's contents.
  std::vector<int> contents(std::uint64_t offset, std::uint64_t bytes) const {
    return {contents_.data() + offset / kPage, contents_.data() + divide_up(offset + bytes, kPage)};
  }
  std::uint64_t mapped_bytes() const { return mapped_bytes_; }

  Heap heap;
  std::size_t remapped = 0;

 private:
  Range pages_of(Slot slot) const {
    return {slot * heap.geometry().chunk_pages(), heap.geometry().chunk_pages()};
  }

  std::vector<int> fresh_chunk() {
    std::vector<int> pages(heap.geometry().chunk_pages());
    std::iota(pages.begin(), pages.end(), last_page_ + 1);
    last_page_ = pages.back();
    return pages;
  }

  void map(Range extent, std::span<const int> pages) {
    for (std::uint32_t i = 0; i < extent.size; ++i) {
      if (std::exchange(contents_.at(extent.start + i), pages[i]) != 0)
        throw std::logic_error("mapped twice");
    }
    extents_[extent.start] = extent;
    mapped_bytes_ += extent.size * kPage;
  }

  std::vector<int> unmap(Range extent) {
    if (extents_.at(extent.start).size != extent.size) throw std::logic_error("not one whole extent");
    std::vector<int> pages = contents(extent.start * kPage, extent.size * kPage);
    std::fill_n(contents_.data() + extent.start, extent.size, 0);
    extents_.erase(extent.start);
    mapped_bytes_ -= extent.size * kPage;
    return pages;
  }

  std::map<std::uint32_t, Range> extents_;  // by first page
  std::vector<int> contents_;               // by page
  std::uint64_t mapped_bytes_ = 0;
  int last_page_ = 0;
};

}  // namespace hbmshim::heap
