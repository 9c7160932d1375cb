#include "tracer/record/selection.h"

#include <algorithm>
#include <utility>

#include "tracer/format/managed.h"
#include "tracer/format/moves.h"

namespace hbmshim::trace {

void Selection::Moment::move_to(std::uint64_t now) {
  position = now;
  ended.clear();
}

Selection::Life& Selection::Numbered::by_age(std::uint64_t age) {
  const auto found = live.find(count - age);
  if (found == live.end()) throw TraceError("a block is used that is not alive");
  return found->second;
}

bool Selection::Level::rise(std::uint64_t by) {
  bytes += by;
  return bytes > std::exchange(peak, std::max(peak, bytes));
}

bool Selection::may_drop(std::uint8_t tag) {
  constexpr std::array kTags = {
      Allocation::kTag, Free::kTag,   Tensor::kTag,    TensorFree::kTag, Relabel::kTag,       Refusal::kTag,
      Raised::kTag,     Chunk::kTag,  PagesGone::kTag, Sample::kTag,     Mark::kTag,          Step::kTag,
      PageEvent::kTag,  Hint::kTag,   Dropped::kTag,   Skipped::kTag,    DroppedBlocks::kTag, Thinned::kTag,
      Pause::kTag,      Pauses::kTag, Swap::kTag,      Swaps::kTag};
  return std::ranges::find(kTags, tag) != kTags.end();
}

void Selection::see(const RawRecord& record, std::uint64_t position) {
  position_ = position;
  switch (record.tag) {
    case Allocation::kTag:
      allocate(decode<Allocation>(record), record.time_ns);
      return;
    case Free::kTag:
      free(decode<Free>(record), record.time_ns);
      return;
    case Tensor::kTag: {
      const std::uint64_t bytes = decode<Tensor>(record).bytes;
      tensors_.live[++tensors_.count] = {.first = position, .amount = {.bytes = bytes}};
      if (in_tensors_.rise(bytes)) moments_[kTensorPeak].move_to(position);
      return;
    }
    case TensorFree::kTag: {
      const std::uint64_t age = decode<TensorFree>(record).age;
      Life& life = tensors_.by_age(age);
      in_tensors_.bytes -= life.amount.bytes;
      end(life);
      tensors_.live.erase(tensors_.count - age);
      return;
    }
    case Relabel::kTag:
      tensors_.by_age(decode<Relabel>(record).age).later.push_back(position);
      return;
    case Refusal::kTag:
    case Raised::kTag:
      moments_[record.tag == Refusal::kTag ? kRefusal : kRaised].move_to(position);
      return;
    case PoolOpened::kTag: {
      const auto pool = decode<PoolOpened>(record);
      chunk_bytes_[pool.device] = pool.chunk_bytes;
      return;
    }
    case Chunk::kTag:
      change(decode<Chunk>(record));
      return;
    case PagesGone::kTag: {
      const auto pages = decode<PagesGone>(record);
      const std::uint64_t slot = pages.offset / std::max<std::uint64_t>(1, chunk_bytes_[pages.device]);
      if (const auto chunk = chunks_.find({pages.device, slot}); chunk != chunks_.end())
        chunk->second.later.push_back(position);
      return;
    }
    case Sample::kTag:
      replace(samples_[decode<Sample>(record).device]);
      return;
    case Mark::kTag:
      mark(decode<Mark>(record));
      return;
    case Skipped::kTag: {
      const auto skipped = decode<Skipped>(record);
      blocks_.count += skipped.allocations;
      tensors_.count += skipped.tensors;
      return;
    }
    case DroppedBlocks::kTag: {
      const auto dropped = decode<DroppedBlocks>(record);
      DroppedBlocks& sum = sum_for(dropped.origin, dropped.route, dropped.device);
      for (const auto part :
           {&DroppedBlocks::allocated, &DroppedBlocks::reclaimed, &DroppedBlocks::short_lived})
        sum.*part += dropped.*part;
      return;
    }
  }
}

DroppedBlocks& Selection::sum_for(const Origin& origin, Route route, std::int32_t device) {
  return sums_
      .try_emplace({origin.native, origin.python, route, device},
                   DroppedBlocks{{0, origin.native, origin.python}, route, device})
      .first->second;
}

void Selection::allocate(const Allocation& allocation, std::uint64_t time_ns) {
  blocks_.live[++blocks_.count] = {.first = position_,
                                   .sum = &sum_for(allocation.origin, allocation.route, allocation.device),
                                   .amount = {1, allocation.requested, allocation.taken, allocation.spilled},
                                   .time_ns = time_ns};
  const bool on_host = allocation.device == kHost;
  if (!(on_host ? on_host_ : on_devices_).rise(allocation.requested)) return;
  moments_[on_host ? kHostPeak : kPeak].move_to(position_);
  at_peak_ |= !on_host;
}

void Selection::free(const Free& free, std::uint64_t time_ns) {
  Life& life = blocks_.by_age(free.age);
  const bool on_host = life.sum->device == kHost;
  // A reader takes the card's figures at the peak from the last sample before this free.
  if (!on_host && std::exchange(at_peak_, false)) moments_[kAfterPeak].move_to(position_ - 1);
  (on_host ? on_host_ : on_devices_).bytes -= life.amount.bytes;

  if (time_ns - life.time_ns <= kShortLivedNs) life.also = &DroppedBlocks::short_lived;
  if (free.cause == FreeCause::kContextEnded) life.also = &DroppedBlocks::reclaimed;
  life.sum->allocated += life.amount;
  if (life.also != nullptr) life.sum->*life.also += life.amount;
  end(life);
  blocks_.live.erase(blocks_.count - free.age);
}

void Selection::change(const Chunk& chunk) {
  if (auto node = chunks_.extract({chunk.device, chunk.slot})) end(node.mapped());
  if (chunk.change == ChunkChange::kCreated || chunk.change == ChunkChange::kMovedIn)
    chunks_[{chunk.device, chunk.slot}] = {position_};
}

void Selection::mark(const Mark& mark) {
  if (mark.kind == MarkKind::kInstant) return replace(mark_);
  std::vector<Life>& open = ranges_[mark.thread];
  if (mark.kind == MarkKind::kRangeBegin) return open.push_back({position_});
  if (open.empty()) return;
  end(open.back());
  open.pop_back();
}

void Selection::end(Life& life) {
  for (Moment& moment : moments_) {
    if (life.first <= moment.position)
      moment.ended.try_emplace(life.first, life).first->second.later.push_back(position_);
  }
}

void Selection::replace(Life& life) {
  for (Moment& moment : moments_) {
    if (life.first != 0 && life.first <= moment.position) moment.ended.try_emplace(life.first, life);
  }
  life.first = position_;
}

Selection::Result Selection::finish() && {
  Result result;
  const auto keep = [&](const Life& life) {
    if (life.first != 0) result.kept.push_back(life.first);
    result.kept.insert(result.kept.end(), life.later.begin(), life.later.end());
  };
  const auto keep_all = [&](const auto& lives) {
    for (const auto& [key, life] : lives) keep(life);
  };

  std::map<std::uint64_t, Life> ended;
  for (Moment& moment : moments_) ended.merge(moment.ended);
  for (const auto& [first, life] : ended) {
    if (life.sum != nullptr) life.sum->allocated -= life.amount;
    if (life.also != nullptr) life.sum->*life.also -= life.amount;
  }
  keep_all(ended);
  keep_all(blocks_.live);
  keep_all(tensors_.live);
  keep_all(chunks_);
  keep_all(samples_);
  for (const auto& [thread, open] : ranges_) std::ranges::for_each(open, keep);
  keep(mark_);
  keep({moments_[kRefusal].position});
  keep({moments_[kRaised].position});
  std::ranges::sort(result.kept);
  result.kept.erase(std::unique(result.kept.begin(), result.kept.end()), result.kept.end());

  for (const auto& [key, sum] : sums_) {
    if (sum.allocated.blocks > 0) result.dropped.push_back(sum);
  }
  return result;
}

}  // namespace hbmshim::trace
