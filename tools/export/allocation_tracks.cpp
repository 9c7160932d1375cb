#include "tools/export/allocation_tracks.h"

#include <array>

#include "shim/base/units.h"
#include "tools/export/fair_share.h"
#include "tracer/format/names.h"

namespace hbmshim::exports {
namespace {

constexpr std::array<std::pair<std::string_view, std::uint64_t Level::*>, 5> kCounters = {{
    {" live bytes", &Level::live},
    {" pool bytes", &Level::pool},
    {" held bytes", &Level::held},
    {" limit bytes", &Level::limit},
    {" spilled bytes", &Level::spilled},
}};

// From the user's own line outwards. Every block repeats it, so it is kept short.
std::string callers_text(const analysis::Stacks& stacks, analysis::StackId id) {
  constexpr std::size_t kMostFrames = 8;
  const analysis::Stack& stack = stacks.stacks[id];
  std::string text;
  std::size_t count = 0;
  for (std::size_t index = stack.own; index < stack.folded.size() && count < kMostFrames; ++index) {
    const analysis::Frame& frame = stacks.frames[stack.folded[index]];
    if (index > stack.own && frame.role != analysis::Role::kUser) continue;
    text += (count++ > 0 ? " < " : "") + frame.text();
  }
  return text;
}

}  // namespace

void AllocationTracks::began(analysis::Replay& replay) {
  events_.add_process(replay.summary().process);
  levels_ = {};
}

void AllocationTracks::allocated(analysis::Replay& replay, const analysis::Block& block) {
  take(replay, replay.usage_of(block).device, levels_.allocated(replay, block));
}

void AllocationTracks::freed(analysis::Replay& replay, const analysis::Block& block,
                             const trace::Free& free) {
  take(replay, replay.usage_of(block).device, levels_.freed(replay, block));
  take(replay, Life{replay.process_index(), block, replay.time_ns(), free.cause == trace::FreeCause::kCall});
}

void AllocationTracks::refused(analysis::Replay& replay, const trace::Refusal& refusal,
                               analysis::StackId stack) {
  const Refused refused{replay.process_index(), replay.time_ns(), refusal, stack};
  if (every_event_) {
    write(replay.stacks(), refused);
  } else {
    refusals_.offer_evenly(refused);
  }
}

void AllocationTracks::tensor_allocated(analysis::Replay& replay, const analysis::Block& tensor) {
  count_tensors(replay, tensor);
}

void AllocationTracks::tensor_freed(analysis::Replay& replay, const analysis::Block& tensor) {
  count_tensors(replay, tensor);
}

void AllocationTracks::relabelled(analysis::Replay& replay, const analysis::Block& tensor,
                                  std::uint32_t /*usage_before*/) {
  count_tensors(replay, tensor);
}

void AllocationTracks::other(analysis::Replay& replay, const trace::RawRecord& raw) {
  const auto resized = [&](std::int32_t device) { take(replay, device, levels_.resized(replay, device)); };
  if (raw.tag == trace::Chunk::kTag) resized(trace::decode<trace::Chunk>(raw).device);
  if (raw.tag == trace::PagesGone::kTag) resized(trace::decode<trace::PagesGone>(raw).device);
  if (raw.tag == trace::Sample::kTag) resized(trace::decode<trace::Sample>(raw).device);
  if (raw.tag == trace::Pause::kTag)
    take(Paused{replay.process_index(), raw.time_ns, trace::decode<trace::Pause>(raw)});
  if (raw.tag == trace::Swap::kTag) {
    const Swapped swapped{replay.process_index(), raw.time_ns, trace::decode<trace::Swap>(raw)};
    every_event_ ? write(swapped) : swaps_.offer(static_cast<double>(swapped.swap.duration_ns), swapped);
  }
  if (raw.tag == trace::Mark::kTag) {
    auto span = open_ranges_.follow(replay.process_index(), trace::decode<trace::Mark>(raw), raw.time_ns);
    if (span) take(replay, std::move(*span));
  }
}

void AllocationTracks::ended(analysis::Replay& replay) {
  replay.for_each_block([&](const analysis::Block& block) {
    take(replay, Life{replay.process_index(), block, replay.time_ns(), false});
  });
  for (Span& span : open_ranges_.end_all(replay.time_ns())) take(replay, std::move(span));
  events_.name_process(replay.process_index(), replay.summary());
  if (levels_kept() > 2 * kMostLevels) share_levels();
}

void AllocationTracks::finish(const analysis::Analysis& analysis) {
  share_levels();
  std::uint64_t levels_left_out = 0;
  for (auto& [key, counters] : counters_) {
    for (const Level& level : counters.timeline.levels()) write(key, counters, level);
    levels_left_out += counters.timeline.left_out();
  }
  for (const auto& [weight, life] : lives_.entries())
    write(analysis.stacks, analysis.processes[life.process], life);
  for (const auto& [weight, refused] : refusals_.entries()) write(analysis.stacks, refused);
  for (const auto& [weight, paused] : pauses_.entries()) write(paused);
  for (const auto& [weight, swapped] : swaps_.entries()) write(swapped);
  for (const Span& span : spans_.sorted()) write(analysis.processes[span.process], span);
  events_.note_left_out(lives_.left_out(), "small or short-lived blocks");
  events_.note_left_out(levels_left_out, "counter values between the highs and lows");
  events_.note_left_out(refusals_.left_out(), "refusals");
  events_.note_left_out(pauses_.left_out() + swaps_.left_out(), "short pauses");
  events_.note_left_out(spans_.left_out(), "marks");
}

void AllocationTracks::take(const analysis::Replay& replay, std::int32_t device, const Level& level) {
  const CountersKey key(replay.process_index(), device);
  Counters& counters = counters_[key];
  if (every_event_) {
    write(key, counters, level);
  } else {
    counters.timeline.add(level);
  }
}

void AllocationTracks::take(const analysis::Replay& replay, const Life& life) {
  if (every_event_) {
    write(replay.stacks(), replay.summary(), life);
  } else {
    const auto lifetime = static_cast<double>(life.end_ns - life.block.time_ns) + 1;
    lives_.offer(static_cast<double>(life.block.requested) * lifetime, life);
  }
}

void AllocationTracks::take(const analysis::Replay& replay, Span span) {
  if (every_event_) {
    write(replay.summary(), span);
  } else {
    spans_.offer(std::move(span));
  }
}

void AllocationTracks::take(const Paused& paused) {
  if (every_event_) {
    write(paused);
  } else {
    pauses_.offer(static_cast<double>(paused.pause.duration_ns), paused);
  }
}

void AllocationTracks::count_tensors(const analysis::Replay& replay, const analysis::Block& tensor) {
  const std::int32_t device = device_of_tensor(replay, tensor);
  take(replay, device, levels_.tensors_changed(replay, device));
}

std::size_t AllocationTracks::levels_kept() const {
  std::size_t count = 0;
  for (const auto& [key, counters] : counters_) count += counters.timeline.levels().size();
  return count;
}

void AllocationTracks::share_levels() {
  const std::size_t share = fair_share(
      counters_, [](const auto& entry) { return entry.second.timeline.levels().size(); }, kMostLevels);
  for (auto& [key, counters] : counters_) counters.timeline.limit(share);
}

// Only what has changed, so that a limit or a spill that never was gets no track.
void AllocationTracks::write(const CountersKey& key, Counters& counters, const Level& level) {
  for (const auto& [name, figure] : kCounters) {
    if (level.*figure == counters.written.*figure) continue;
    events_.counter(key.first, level.time_ns, device_name(key.second).append(name), level.*figure);
  }
  for (const trace::TensorKind kind : analysis::ByKind::kKinds) {
    if (level.tensors[kind] == counters.written.tensors[kind]) continue;
    events_.counter(key.first, level.time_ns,
                    device_name(key.second).append(" ").append(trace::name_of(kind)).append(" bytes"),
                    level.tensors[kind]);
  }
  counters.written = level;
}

void AllocationTracks::write(const analysis::Stacks& stacks, const analysis::ProcessSummary& process,
                             const Life& life) {
  const analysis::Block& block = life.block;
  const analysis::Usage& usage = process.usages[block.usage];
  const std::string site = stacks.own_frame(usage.stack).text();

  JsonWriter& json = events_.begin_slice_edge("b", life.process, block.time_ns, site, "block", block.id);
  json.key("args").begin_object().field("bytes", block.requested).field("taken_bytes", block.taken);
  if (block.spilled > 0) json.field("spilled_bytes", block.spilled);
  if (!usage.on_host()) json.field("device", usage.device);
  json.field("route", trace::name_of(usage.route)).field("address", address_text(block.address));
  json.field("freed", life.freed).field("library", stacks.stacks[usage.stack].library);
  json.field("stack", callers_text(stacks, usage.stack)).end_object();
  events_.end();
  events_.begin_slice_edge("e", life.process, life.end_ns, site, "block", block.id);
  events_.end();
}

void AllocationTracks::write(const analysis::Stacks& stacks, const Refused& refused) {
  const trace::Refusal& refusal = refused.refusal;
  JsonWriter& json = events_.begin("i", refused.process, refused.time_ns, "out of memory");
  json.field("cat", "refusal").field("s", "p").key("args").begin_object().field("bytes", refusal.requested);
  if (refusal.device != trace::kHost) json.field("device", refusal.device);
  json.field("route", trace::name_of(refusal.route)).field("by_limit", refusal.by_limit);
  json.field("stack", callers_text(stacks, refused.stack)).end_object();
  events_.end();
}

void AllocationTracks::write(const analysis::ProcessSummary& process, const Span& span) {
  JsonWriter& json = events_.begin(span.instant ? "i" : "X", span.process, span.begin_ns, span.name);
  json.field("cat", "mark").field("tid", tid_of(process, span.thread));
  if (!span.instant) json.key("dur").thousandths(span.end_ns - span.begin_ns);
  events_.end();
}

void AllocationTracks::write(const Swapped& swapped) {
  constexpr std::array kEvents = {" swap-out", " suspend", " return", " failed to leave"};
  const trace::Swap& swap = swapped.swap;
  const std::string name = device_name(swap.device) +
                           kEvents.at(std::min(static_cast<std::size_t>(swap.event), kEvents.size() - 1));
  const std::uint64_t id = ++pauses_written_;

  JsonWriter& json = events_.begin_slice_edge(
      "b", swapped.process, saturating_sub(swapped.end_ns, swap.duration_ns), name, "swap", id);
  json.key("args").begin_object().field("device", swap.device).field("copied_bytes", swap.copied);
  json.field("skipped_bytes", swap.not_copied)
      .field("swapped_bytes", swap.swapped)
      .field("pinned_bytes", swap.pinned);
  json.field("held_ns", swap.held_ns).field("obstacle", swap.obstacle).end_object();
  events_.end();
  events_.begin_slice_edge("e", swapped.process, swapped.end_ns, name, "swap", id);
  events_.end();
}

void AllocationTracks::write(const Paused& paused) {
  const trace::Pause& pause = paused.pause;
  const std::string name = device_name(pause.device) + " pause";
  const std::uint64_t begin_ns = saturating_sub(paused.end_ns, pause.duration_ns);
  const std::uint64_t id = ++pauses_written_;

  JsonWriter& json = events_.begin_slice_edge("b", paused.process, begin_ns, name, "pause", id);
  json.key("args").begin_object().field("device", pause.device).field("splits", pause.splits);
  json.field("moved_bytes", pause.moved).field("freed_bytes", pause.freed).end_object();
  events_.end();
  events_.begin_slice_edge("e", paused.process, paused.end_ns, name, "pause", id);
  events_.end();
}

}  // namespace hbmshim::exports
