#include "tools/html/page.h"

#include <stdexcept>
#include <utility>

#include "tools/export/fair_share.h"
#include "tools/html/document.h"
#include "tools/html/managed_json.h"
#include "tools/html/process_json.h"
#include "tracer/format/names.h"
#include "tracer/read/remarks.h"

namespace hbmshim::html {

void Page::began(analysis::Replay& /*replay*/) {
  constexpr std::size_t kColumns = 512;
  constexpr std::size_t kRows = 128;
  heat_maps_.emplace_back(kColumns, kRows);
}

void Page::allocated(analysis::Replay& replay, const analysis::Block& block) {
  const analysis::Usage& usage = replay.usage_of(block);
  view(replay, usage.device).allocated(usage, block, levels_.allocated(replay, block));
}

void Page::freed(analysis::Replay& replay, const analysis::Block& block, const trace::Free& /*free*/) {
  const analysis::Usage& usage = replay.usage_of(block);
  view(replay, usage.device).freed(block, levels_.freed(replay, block));
}

void Page::refused(analysis::Replay& replay, const trace::Refusal& refusal, analysis::StackId /*stack*/) {
  view(replay, refusal.device)
      .refused(replay.summary(), refusal.route, levels_.refused(replay, refusal.device));
}

void Page::tensor_allocated(analysis::Replay& replay, const analysis::Block& tensor) {
  const analysis::TensorUsage& usage = replay.summary().tensors.usages[tensor.usage];
  view(replay, usage.device).tensor_allocated(usage, tensor, levels_.tensors_changed(replay, usage.device));
}

void Page::tensor_freed(analysis::Replay& replay, const analysis::Block& tensor) {
  const std::int32_t device = exports::device_of_tensor(replay, tensor);
  view(replay, device).tensor_freed(tensor, levels_.tensors_changed(replay, device));
}

void Page::relabelled(analysis::Replay& replay, const analysis::Block& tensor, std::uint32_t usage_before) {
  const analysis::TensorUsage& usage = replay.summary().tensors.usages[tensor.usage];
  view(replay, usage.device).relabelled(usage, tensor, usage_before);
}

void Page::other(analysis::Replay& replay, const trace::RawRecord& raw) {
  const auto remapped = [&](const auto& record) {
    const trace::PoolOpened& pool = replay.devices().at(record.device).pool;
    view(replay, record.device).remapped(pool, record, levels_.resized(replay, record.device));
  };
  if (raw.tag == trace::Chunk::kTag) {
    remapped(trace::decode<trace::Chunk>(raw));
  } else if (raw.tag == trace::PagesGone::kTag) {
    remapped(trace::decode<trace::PagesGone>(raw));
  } else if (raw.tag == trace::Pause::kTag) {
    const auto pause = trace::decode<trace::Pause>(raw);
    view(replay, pause.device).paused(pause, levels_.resized(replay, pause.device));
  } else if (raw.tag == trace::Sample::kTag) {
    const std::int32_t device = trace::decode<trace::Sample>(raw).device;
    view(replay, device).advance(levels_.resized(replay, device));
  } else if (raw.tag == trace::Raised::kTag) {
    const std::int32_t device = trace::decode<trace::Raised>(raw).device;
    view(replay, device).refused(replay.summary(), std::nullopt, levels_.resized(replay, device));
  } else if (raw.tag == trace::Mark::kTag) {
    auto span = open_ranges_.follow(replay.process_index(), trace::decode<trace::Mark>(raw), raw.time_ns);
    if (span) spans_.offer(std::move(*span));
  } else if (const auto event = exports::page_event_in(raw)) {
    heat_maps_.back().add(*event);
  }
}

void Page::ended(analysis::Replay& replay) {
  for (exports::Span& span : open_ranges_.end_all(replay.time_ns())) spans_.offer(std::move(span));
  // Pages of system memory move without any allocation, and need a view to be shown in.
  if (open_views_.empty() && !heat_maps_.back().cells().empty())
    view(replay, 0).advance(levels_.resized(replay, 0));
  levels_ = {};
  for (auto& [device, view] : open_views_) view.ended(replay.summary());
  // Pinned host memory, which sorts first, is of the least interest.
  auto host = open_views_.extract(trace::kHost);
  for (auto& [device, view] : std::exchange(open_views_, {})) views_.push_back(std::move(view));
  if (host) views_.push_back(std::move(host.mapped()));

  std::size_t size = 0;
  for (const View& view : views_) size += view.size();
  for (const exports::PageGrid& map : heat_maps_) size += map.cells().size();
  if (size > 3 * limits_.room) share(limits_.room * 3 / 2);
}

std::string Page::finish(const analysis::Analysis& analysis, const analysis::ManagedObserver& managed) {
  for (std::size_t room = limits_.room; room >= views_.size() && room > 0; room /= 2) {
    share(room);
    spans_.limit(room / kRoomPerSpan);
    std::string page = document(data(analysis, managed, room));
    if (page.size() < limits_.bytes) return page;
  }
  throw std::length_error(std::to_string(analysis.processes.size()) + " processes do not fit in a page of " +
                          std::to_string(limits_.bytes) + " bytes; choose some with --rank or --pid");
}

View& Page::view(const analysis::Replay& replay, std::int32_t device) {
  return open_views_.try_emplace(device, replay.process_index(), device, limits_.room).first->second;
}

void Page::share(std::size_t room) {
  const std::size_t share = exports::fair_share(
      views_, [](const View& view) { return view.size(); }, room);
  for (View& view : views_) view.limit(share);

  const std::size_t most_cells = exports::fair_share(
      heat_maps_, [](const exports::PageGrid& map) { return map.cells().size(); }, room / kRoomPerHeatCell);
  for (exports::PageGrid& map : heat_maps_) map.limit(most_cells);
}

std::string Page::data(const analysis::Analysis& analysis, const analysis::ManagedObserver& managed,
                       std::size_t room) const {
  exports::JsonWriter json;
  json.begin_object().field("shortLivedNs", analysis.short_lived_ns);
  json.list("warnings", analysis.warnings,
            [&](const std::string& warning) { json.value(shortened(warning)); });
  json.list("hiddenCaches", analysis::hidden_caches(analysis.stacks, analysis.processes),
            [&](const analysis::Remark& remark) { json.value(remark.text); });
  json.list("kinds", analysis::ByKind::kKinds,
            [&](trace::TensorKind kind) { json.value(trace::name_of(kind)); });
  json.list("processes", analysis.processes,
            [&](const analysis::ProcessSummary& process) { write_process(json, analysis.stacks, process); });
  json.field("marksLeftOut", spans_.left_out())
      .list("marks", spans_.sorted(), [&](const exports::Span& span) {
        json.begin_object()
            .field("process", span.process)
            .field("name", span.name)
            .field("begin", span.begin_ns);
        if (!span.instant) json.field("end", span.end_ns);
        json.end_object();
      });

  const std::size_t most_regions = exports::fair_share(
      managed.processes(), [](const analysis::ManagedSummary& summary) { return summary.regions.size(); },
      room / kRoomPerRegion);
  json.key("managed").begin_list();
  for (std::size_t process = 0; process < heat_maps_.size(); ++process) {
    const analysis::ManagedSummary& summary = managed.processes()[process];
    if (!summary.asked) continue;
    json.begin_object().field("process", process);
    write_managed(json, analysis.stacks, summary, heat_maps_[process], most_regions);
    json.end_object();
  }
  json.end_list();

  StackTable stacks;
  json.list("views", views_,
            [&](const View& view) { view.write(json, analysis.processes[view.process()], stacks); });
  stacks.write(json, analysis.stacks, analysis.sources);
  return json.end_object().take();
}

}  // namespace hbmshim::html
