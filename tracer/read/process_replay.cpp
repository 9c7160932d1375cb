#include "tracer/read/process_replay.h"

#include "shim/config/printable.h"
#include "tracer/read/card_use.h"

namespace hbmshim::analysis {
namespace {

// Below this, sums and differences of sizes fit a signed 64-bit number.
constexpr std::uint64_t kMostBytes = INT64_MAX;

}  // namespace

ProcessReplay::ProcessReplay(ProcessSummary& summary, std::size_t index, StackTable& table,
                             const Options& options)
    : summary_(summary), index_(index), stacks_(table.stacks()), options_(options), definitions_(table) {
  for (Observer* observer : options_.observers) observer->began(*this);
}

void ProcessReplay::play(const trace::RawRecord& record) {
  summary_.duration_ns = record.time_ns;
  ++summary_.events;
  switch (record.tag) {
    case trace::Allocation::kTag:
      return allocate(decode<trace::Allocation>(record));
    case trace::Free::kTag:
      return free(decode<trace::Free>(record));
    case trace::Refusal::kTag:
      return refuse(decode<trace::Refusal>(record));
    case trace::Tensor::kTag:
      return allocate(decode<trace::Tensor>(record));
    case trace::TensorFree::kTag:
      return free(decode<trace::TensorFree>(record));
    case trace::Relabel::kTag:
      return relabel(decode<trace::Relabel>(record));
    default:
      note(record);
      for (Observer* observer : options_.observers) observer->other(*this, record);
  }
}

void ProcessReplay::note(const trace::RawRecord& record) {
  switch (record.tag) {
    case trace::Device::kTag: {
      const auto card = decode<trace::Device>(record);
      device(card.ordinal);
      std::erase_if(summary_.devices,
                    [&](const trace::Device& known) { return known.ordinal == card.ordinal; });
      summary_.devices.push_back(
          {card.ordinal, config::printable(card.uuid), config::printable(card.name), card.card_bytes});
      return;
    }
    case trace::Thread::kTag: {
      const auto thread = decode<trace::Thread>(record);
      return summary_.threads.push_back({thread.tid, config::printable(thread.name)});
    }
    case trace::Module::kTag:
      return definitions_.define(decode<trace::Module>(record));
    case trace::NativeStack::kTag:
      return definitions_.define(decode<trace::NativeStack>(record));
    case trace::PythonFrame::kTag:
      return definitions_.define(decode<trace::PythonFrame>(record));
    case trace::PythonStack::kTag:
      return definitions_.define(decode<trace::PythonStack>(record));
    case trace::PoolOpened::kTag: {
      const auto pool = decode<trace::PoolOpened>(record);
      if (pool.chunk_bytes == 0) throw trace::TraceError("a pool has chunks of 0 bytes");
      device(pool.device).pool = pool;
      return;
    }
    case trace::Chunk::kTag:
      return change(decode<trace::Chunk>(record));
    case trace::PagesGone::kTag:
      return change(decode<trace::PagesGone>(record));
    case trace::Pause::kTag: {
      const auto pause = decode<trace::Pause>(record);
      device(pause.device);
      summary_.pauses += pause;
      return;
    }
    case trace::Swap::kTag: {
      auto swap = decode<trace::Swap>(record);
      swap.obstacle = config::printable(swap.obstacle);
      device(swap.device);
      summary_.swaps += swap;
      return;
    }
    case trace::Sample::kTag: {
      const auto sample = decode<trace::Sample>(record);
      device(sample.device).sample = sample;
      return;
    }
    case trace::Mark::kTag: {
      const auto mark = decode<trace::Mark>(record);
      check_defined(mark.thread, summary_.threads.size(), "thread");
      if (mark.kind != trace::MarkKind::kRangeEnd) refusal_watch_.marked();
      tensor_ranges_.add(mark, record.time_ns, summary_.tensors.live_bytes);
      return ranges_.add(mark, record.time_ns, live_bytes());
    }
    case trace::Exit::kTag:
      return refusal_watch_.exited(decode<trace::Exit>(record));
    case trace::Symbol::kTag:
      return definitions_.define(decode<trace::Symbol>(record));
    case trace::Cache::kTag:
      return note_cache(decode<trace::Cache>(record).native);
    case trace::Step::kTag:
      return tensors_.begin_step();
    case trace::Raised::kTag:
      return raise(decode<trace::Raised>(record));
    case trace::Skipped::kTag: {
      const auto skipped = decode<trace::Skipped>(record);
      numbering_.skip(skipped.allocations);
      return tensors_.skip(skipped);
    }
    case trace::DroppedBlocks::kTag:
      return add(decode<trace::DroppedBlocks>(record));
    case Pauses::kTag:
      summary_.pauses += decode<Pauses>(record);
      return;
    case Swaps::kTag: {
      auto swaps = decode<Swaps>(record);
      swaps.last_obstacle = config::printable(swaps.last_obstacle);
      summary_.swaps += swaps;
      return;
    }
    case trace::Thinned::kTag:
      return note_thinned(decode<trace::Thinned>(record));
  }
}

DeviceState& ProcessReplay::device(std::int32_t ordinal) {
  if (ordinal < 0 || ordinal >= kMostDevices) {
    throw trace::TraceError("there is no device " + std::to_string(ordinal));
  }
  return devices_[ordinal];
}

StackId ProcessReplay::stack_of(const trace::Origin& origin) {
  check_defined(origin.thread, summary_.threads.size(), "thread");
  return definitions_.stack_of(origin);
}

std::uint32_t ProcessReplay::usage_index(const trace::Origin& origin, trace::Route route,
                                         std::int32_t device) {
  const StackId stack = stack_of(origin);
  const std::uint64_t key = std::uint64_t{stack} << 32 | static_cast<std::uint64_t>(route) << 16 |
                            static_cast<std::uint16_t>(device);
  return usage_indexes_.find_or(key, [&] {
    const auto index = static_cast<std::uint32_t>(summary_.usages.size());
    summary_.usages.push_back(
        {.stack = stack, .route = route, .device = device, .is_segment = caches_.contains(origin.native)});
    usages_by_native_.emplace(origin.native, index);
    return index;
  });
}

void ProcessReplay::check_room(const Side& side, const Amount& amount) {
  if (amount.spilled > amount.taken) throw trace::TraceError("more of a block is spilled than it takes");
  if (amount.bytes > kMostBytes - side.totals.allocated_bytes || amount.taken > kMostBytes - side.taken_bytes)
    throw trace::TraceError("the sizes add up to more than 8 EiB");
}

Usage& ProcessReplay::changing_usage(std::uint32_t index) {
  Usage& usage = summary_.usages[index];
  side_of(usage).at_peak.preserve(index, usage.live);
  refusals_.preserve(index, usage.live);
  refusal_watch_.preserve(index, usage.live);
  if (summary_.tensors.count > 0) at_tensor_peak_.preserve(index, usage.live);
  return usage;
}

// Only its address tells whether the pool or the driver has served a stream-ordered block.
bool ProcessReplay::is_pooled(const trace::Allocation& allocation) {
  if (allocation.route != trace::Route::kStreamOrdered)
    return allocation.route == trace::Route::kPool || allocation.route == trace::Route::kGrowable;
  const auto runs = pools_.find(allocation.device);
  return runs != pools_.end() && runs->second.has(allocation.address - device(allocation.device).pool.base);
}

void ProcessReplay::allocate(const trace::Allocation& allocation) {
  // Whatever can throw comes before the figures change, so that they hold up to a damaged record.
  DeviceState* state = allocation.device != trace::kHost ? &device(allocation.device) : nullptr;
  Side& side = state != nullptr ? on_devices_ : on_host_;
  check_room(side, {1, allocation.requested, allocation.taken, allocation.spilled});
  const std::uint32_t index = usage_index(allocation.origin, allocation.route, allocation.device);

  if (state != nullptr) state->live_bytes += allocation.requested;
  const Block& block =
      blocks_.add({numbering_.next(), time_ns(), allocation.address, allocation.requested, allocation.taken,
                   allocation.spilled, index, allocation.origin.thread, is_pooled(allocation)});
  Usage& usage = changing_usage(block.usage);
  usage.allocated += block.amount();
  usage.live += block.amount();

  ++side.totals.allocations;
  side.totals.allocated_bytes += block.requested;
  side.taken_bytes += block.taken;
  side.live_bytes += block.requested;
  if (side.live_bytes > side.totals.peak_bytes) {
    side.totals.peak_bytes = side.live_bytes;
    side.at_peak.take();
    if (!usage.on_host()) {
      at_peak_ = true;
      peak_ = position(block.thread);
    }
  }
  ranges_.rise_to(live_bytes());
  if (!usage.is_segment) refusal_watch_.served(block.thread, block.requested);
  for (Observer* observer : options_.observers) observer->allocated(*this, block);
}

void ProcessReplay::free(const trace::Free& free) {
  check_defined(free.thread, summary_.threads.size(), "thread");
  const std::optional<Block> block = blocks_.remove(numbering_.by_age(free.age));
  if (!block) throw trace::TraceError("a block is freed that is not alive");

  Usage& usage = changing_usage(block->usage);
  if (!usage.on_host()) {
    leave_peak();
    device(usage.device).live_bytes -= block->requested;
  }
  Side& side = side_of(usage);
  usage.live -= block->amount();
  side.live_bytes -= block->requested;
  if (free.cause == trace::FreeCause::kContextEnded) {
    usage.reclaimed += block->amount();
    side.totals.reclaimed_bytes += block->requested;
  } else {
    ++side.totals.frees;
    if (time_ns() - block->time_ns <= options_.short_lived_ns) usage.short_lived += block->amount();
  }
  for (Observer* observer : options_.observers) observer->freed(*this, *block, free);
}

void ProcessReplay::refuse(const trace::Refusal& refusal) {
  const StackId stack = stack_of(refusal.origin);
  const DeviceState state = refusal.device == trace::kHost ? DeviceState() : device(refusal.device);
  const Moment moment = Ranges::moment(position(refusal.origin.thread));
  const std::uint64_t number =
      refusal_watch_.add({moment, stack, refusal.device, refusal.requested, false, refusal.by_limit},
                         refusal.origin.thread, state);
  tensors_.note_refusal();
  refusals_.add({moment, stack, refusal.route, refusal.device, refusal.requested, refusal.by_limit, 1,
                 caches_.contains(refusal.origin.native), number},
                state);
  for (Observer* observer : options_.observers) observer->refused(*this, refusal, stack);
}

void ProcessReplay::change(const trace::Chunk& chunk) {
  DeviceState& state = device(chunk.device);
  MappedRuns& runs = pools_[chunk.device];
  runs.follow(state.pool, chunk);
  // A chunk that is being moved stays on the card.
  if (chunk.change != trace::ChunkChange::kMovedOut) state.pool_on_card = runs.bytes();
}

void ProcessReplay::change(const trace::PagesGone& pages) {
  DeviceState& state = device(pages.device);
  if (state.pool.chunk_bytes == 0) throw trace::TraceError("pages belong to no pool");
  MappedRuns& runs = pools_[pages.device];
  runs.follow(pages);
  state.pool_on_card = runs.bytes();
}

void ProcessReplay::add(const trace::DroppedBlocks& dropped) {
  if (dropped.device != trace::kHost) device(dropped.device);
  Side& side = dropped.device != trace::kHost ? on_devices_ : on_host_;
  check_room(side, dropped.allocated);
  if (dropped.reclaimed.blocks > dropped.allocated.blocks ||
      dropped.reclaimed.bytes > dropped.allocated.bytes)
    throw trace::TraceError("more blocks went with their context than there were");
  Usage& usage = summary_.usages[usage_index(dropped.origin, dropped.route, dropped.device)];
  usage.allocated += dropped.allocated;
  usage.reclaimed += dropped.reclaimed;
  if (options_.short_lived_ns == trace::kShortLivedNs) usage.short_lived += dropped.short_lived;
  side.totals.allocations += dropped.allocated.blocks;
  side.totals.frees += dropped.allocated.blocks - dropped.reclaimed.blocks;
  side.totals.allocated_bytes += dropped.allocated.bytes;
  side.totals.reclaimed_bytes += dropped.reclaimed.bytes;
  side.taken_bytes += dropped.allocated.taken;
}

void ProcessReplay::note_thinned(const trace::Thinned& thinned) {
  if (std::exchange(summary_.whole_from_ns, std::max<std::uint64_t>(1, time_ns())) != 0)
    throw trace::TraceError("the trace says twice where its dropped events end");
  summary_.dropped_events = thinned.records;
  summary_.refusal_count += thinned.refusals;
  summary_.raised_count += thinned.raised;
  ranges_.forget();
  tensor_ranges_.forget();
  tensors_.forget_trends();
}

void ProcessReplay::leave_peak() {
  if (std::exchange(at_peak_, false)) devices_at_peak_ = devices_;
}

void ProcessReplay::finish() {
  leave_peak();
  refusals_.settle();
  for (std::size_t index = 0; index < summary_.usages.size(); ++index) {
    Usage& usage = summary_.usages[index];
    usage.at_peak = side_of(usage).at_peak.of(index, usage.live);
    (usage.leaked = usage.live) += usage.reclaimed;
  }
  for (Side* side : {&on_devices_, &on_host_}) {
    side->totals.leaked_bytes = side->live_bytes + side->totals.reclaimed_bytes;
  }

  summary_.cards_at_peak = cards_in_use(devices_at_peak_, stacks_, summary_.usages, &Usage::at_peak);
  summary_.cards_at_end = cards_in_use(devices_, stacks_, summary_.usages, &Usage::live);
  refusal_watch_.finish(stacks_);
  finish_tensors();
  summary_.peak = Ranges::moment(peak_);
  summary_.ranges = ranges_.summaries();
  for (Observer* observer : options_.observers) observer->ended(*this);
}

}  // namespace hbmshim::analysis
