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
      return ranges_.add(mark, record.time_ns, live_bytes());
    }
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

std::uint32_t ProcessReplay::usage_index(const trace::Allocation& allocation) {
  const StackId stack = stack_of(allocation.origin);
  const std::uint64_t key = std::uint64_t{stack} << 32 | static_cast<std::uint64_t>(allocation.route) << 16 |
                            static_cast<std::uint16_t>(allocation.device);
  return usage_indexes_.find_or(key, [&] {
    summary_.usages.push_back({stack, allocation.route, allocation.device});
    return static_cast<std::uint32_t>(summary_.usages.size() - 1);
  });
}

Usage& ProcessReplay::changing_usage(std::uint32_t index) {
  Usage& usage = summary_.usages[index];
  side_of(usage).at_peak.preserve(index, usage.live);
  refusals_.preserve(index, usage.live);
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
  if (allocation.spilled > allocation.taken)
    throw trace::TraceError("more of a block is spilled than it takes");
  // Whatever can throw comes before the figures change, so that they hold up to a damaged record.
  DeviceState* state = allocation.device != trace::kHost ? &device(allocation.device) : nullptr;
  Side& side = state != nullptr ? on_devices_ : on_host_;
  if (allocation.requested > kMostBytes - side.totals.allocated_bytes ||
      allocation.taken > kMostBytes - side.taken_bytes)
    throw trace::TraceError("the sizes add up to more than 8 EiB");
  const std::uint32_t index = usage_index(allocation);

  if (state != nullptr) state->live_bytes += allocation.requested;
  const Block& block =
      blocks_.add({++allocations_, time_ns(), allocation.address, allocation.requested, allocation.taken,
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
      peak_ = ranges_.position(block.thread, block.time_ns);
    }
  }
  ranges_.rise_to(live_bytes());
  for (Observer* observer : options_.observers) observer->allocated(*this, block);
}

void ProcessReplay::free(const trace::Free& free) {
  check_defined(free.thread, summary_.threads.size(), "thread");
  const std::optional<Block> block =
      free.age < allocations_ ? blocks_.remove(allocations_ - free.age) : std::nullopt;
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
  refusals_.add({Ranges::moment(ranges_.position(refusal.origin.thread, time_ns())), stack, refusal.route,
                 refusal.device, refusal.requested, refusal.by_limit},
                refusal.device == trace::kHost ? DeviceState() : device(refusal.device));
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

  const auto cards = [&](const std::map<std::int32_t, DeviceState>& states, Amount Usage::*alive) {
    std::vector<CardUse> in_use;
    for (const auto& [ordinal, state] : states) {
      CardUse card = card_use(ordinal, state, stacks_, summary_.usages, alive);
      if (card.total > 0 || card.managed > 0 || card.spilled > 0) in_use.push_back(std::move(card));
    }
    return in_use;
  };
  summary_.cards_at_peak = cards(devices_at_peak_, &Usage::at_peak);
  summary_.cards_at_end = cards(devices_, &Usage::live);
  summary_.peak = Ranges::moment(peak_);
  summary_.ranges = ranges_.summaries();
  for (Observer* observer : options_.observers) observer->ended(*this);
}

}  // namespace hbmshim::analysis
