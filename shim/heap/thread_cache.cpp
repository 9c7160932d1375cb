#include "shim/heap/thread_cache.h"

#include <utility>

namespace hbmshim::heap {

bool ThreadCache::allocate(std::uint64_t bytes, void* owner, std::uint64_t& offset) {
  const std::uint64_t rounded = rounded_size(bytes);
  const std::lock_guard lock(lock_);
  if (next_id_ == end_id_) return false;
  for (Link* link = &free_list_of(bytes); *link != 0;) {
    Entry& entry = entries_[*link - 1];
    const bool fits = entry.capacity == rounded ||
                      (entry.is_loose && entry.capacity > rounded && entry.capacity <= padded_size(bytes));
    if (!fits) {
      link = &entry.next_free;
      continue;
    }
    *link = entry.next_free;
    entry.use = Use::kLive;
    entry.block = {entry.block.offset, bytes, next_id_++, owner, entry.block.span};
    ++allocations_;
    offset = entry.block.offset;
    return true;
  }
  return false;
}

void ThreadCache::retire(std::uint64_t offset, std::optional<Block>& block) {
  const std::lock_guard lock(lock_);
  for (Link link = by_offset_[list_of(offset)]; link != 0; link = entries_[link - 1].next_by_offset) {
    Entry& entry = entries_[link - 1];
    if (entry.use != Use::kLive || entry.block.offset != offset) continue;
    entry.use = Use::kRetired;
    block.emplace(entry.block);
    return;
  }
}

bool ThreadCache::release(const Block& block) {
  const std::lock_guard lock(lock_);
  for (Link link = by_offset_[list_of(block.offset)]; link != 0; link = entries_[link - 1].next_by_offset) {
    Entry& entry = entries_[link - 1];
    if (entry.use == Use::kFree || entry.use == Use::kCached || entry.block.id != block.id) continue;
    entry.use = Use::kFree;
    entry.next_free = std::exchange(free_list_of(entry.capacity), link);
    return true;
  }
  return false;
}

bool ThreadCache::add(Heap& heap, const Block& block, Use use, bool is_loose, std::uint32_t first_tag) {
  const std::lock_guard lock(lock_);
  entries_.reserve(std::bit_ceil(entries_.size() + 1));  // nothing may throw after cache_block
  const std::uint64_t capacity =
      heap.cache_block(block, first_tag + static_cast<std::uint32_t>(entries_.size()));
  if (capacity == 0) return false;
  Entry& entry = entries_.emplace_back(Entry{block, capacity, use, is_loose});
  const auto link = static_cast<Link>(entries_.size());
  entry.next_by_offset = std::exchange(by_offset_[list_of(block.offset)], link);
  if (use == Use::kFree) entry.next_free = std::exchange(free_list_of(capacity), link);
  if (next_id_ == end_id_) {
    next_id_ = heap.take_ids(kIdsAtOnce);
    end_id_ = next_id_ + kIdsAtOnce;
  }
  return true;
}

void ThreadCache::flush(Heap& heap, std::uint32_t place) {
  const std::lock_guard lock(lock_);
  Entry& entry = entries_[place];
  if (entry.use != Use::kFree) heap.take_back(entry.block, std::exchange(entry.use, Use::kCached));
}

std::uint64_t ThreadCache::flush_all(Heap& heap) {
  const std::lock_guard lock(lock_);
  for (const Entry& entry : entries_) {
    by_offset_[list_of(entry.block.offset)] = free_list_of(entry.capacity) = 0;
    if (entry.use != Use::kCached) heap.take_back(entry.block, entry.use);
  }
  entries_.clear();
  return std::exchange(allocations_, 0);
}

}  // namespace hbmshim::heap
