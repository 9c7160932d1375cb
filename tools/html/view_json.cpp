// The part of View that page/state.js reads back.
#include <algorithm>
#include <array>
#include <functional>
#include <string_view>
#include <utility>

#include "tools/html/process_json.h"
#include "tools/html/view.h"
#include "tracer/format/names.h"

namespace hbmshim::html {
namespace {

// Column by column, and each as differences, since that compresses best.
void write_levels(exports::JsonWriter& json, std::string_view name,
                  const std::vector<exports::Level>& levels) {
  const auto column = [&](std::string_view key, auto figure) {
    std::uint64_t previous = 0;
    json.list(key, levels, [&](const exports::Level& level) {
      const std::uint64_t value = std::invoke(figure, level);
      json.value(static_cast<std::int64_t>(value - std::exchange(previous, value)));
    });
  };
  json.key(name).begin_object();
  column("event", &exports::Level::event);
  column("time", &exports::Level::time_ns);
  column("live", &exports::Level::live);
  column("pool", &exports::Level::pool);
  column("held", &exports::Level::held);
  column("limit", &exports::Level::limit);
  column("spilled", &exports::Level::spilled);
  column("tensors", [](const exports::Level& level) { return level.tensors.sum(); });
  column("step", &exports::Level::step);
  column("refusals", &exports::Level::refusals);
  json.end_object();
}

void write_totals(exports::JsonWriter& json, const analysis::Usage& usage) {
  json.field("allocations", usage.allocated.blocks).field("allocated", usage.allocated.bytes);
  json.field("leaked", usage.leaked.bytes).field("shortLived", usage.short_lived.blocks);
}

}  // namespace

void View::write(exports::JsonWriter& json, const analysis::ProcessSummary& process,
                 StackTable& stacks) const {
  json.begin_object().field("process", process_).field("device", device_).field("mapDropped", map_dropped_);
  for (const trace::Device& device : process.devices) {
    if (device.ordinal == device_)
      json.field("card", shortened(device.name)).field("cardBytes", device.card_bytes);
  }
  write_accounts(json, process, device_);
  write_refusals(json, process, stacks);
  write_pauses(json);
  write_levels(json, "moments", history_.moments());
  if (timeline_.levels().size() > history_.moments().size())
    write_levels(json, "timeline", timeline_.levels());
  write_rows(json, process, stacks);
  write_changes(json);
  json.end_object();
}

void View::write_refusals(exports::JsonWriter& json, const analysis::ProcessSummary& process,
                          StackTable& stacks) const {
  if (!refusals_.empty() && !process.has_survived(refusals_.back().number))
    json.field("firstUnsurvived", first_unsurvived_);
  json.list("refusals", refusals_, [&](const Refused& refused) {
    json.begin_object().field("event", refused.event).field("time", refused.time_ns);
    json.field("stack", stacks.use(refused.stack))
        .field("bytes", refused.requested)
        .field("raised", !refused.route);
    if (refused.route) json.field("route", trace::name_of(*refused.route));
    if (refused.by_limit) json.field("byLimit", *refused.by_limit);
    json.field("fatal", process.ended_by_refusal() && process.last_refusal &&
                            process.last_refusal->number == refused.number);
    json.field("times", refused.times).end_object();
  });
}

void View::write_pauses(exports::JsonWriter& json) const {
  auto entries = pauses_.entries();
  std::ranges::sort(entries, {}, [](const auto& entry) { return entry.item.event; });
  json.list("pauses", entries, [&](const auto& entry) {
    const auto& [event, end_ns, pause] = entry.item;
    json.begin_object().field("event", event).field("time", end_ns).field("duration", pause.duration_ns);
    json.field("splits", pause.splits).field("moved", pause.moved).field("freed", pause.freed).end_object();
  });
  json.key("pauseTotals").begin_object().field("pauses", pause_totals_.count);
  json.field("duration", pause_totals_.total_ns).field("splits", pause_totals_.splits);
  json.field("moved", pause_totals_.moved).field("freed", pause_totals_.freed).end_object();
}

void View::write_rows(exports::JsonWriter& json, const analysis::ProcessSummary& process,
                      StackTable& stacks) const {
  const auto begin_row = [&](CellId id) {
    const Family family = cells_[id].family;
    json.begin_object().field("cell", id);
    if (family == kSegments) json.field("segment", true);
    if (family < kBlocks) json.field("kind", trace::name_of(static_cast<trace::TensorKind>(family)));
  };
  std::vector<bool> listed(process.usages.size());
  std::vector<bool> tensors_listed(process.tensors.usages.size());
  json.key("rows").begin_list();
  for (CellId id = 0; id < cells_.size(); ++id) {
    if (!cells_[id].is_row()) continue;
    const std::uint64_t index = cells_[id].key;
    begin_row(id);
    if (cells_[id].kind == Kind::kTensorRow) {
      tensors_listed[index] = true;
      json.field("stack", stacks.use(process.tensors.usages[index].stack));
    } else {
      const analysis::Usage& usage = process.usages[index];
      listed[index] = true;
      write_totals(json.field("stack", stacks.use(usage.stack)).field("route", trace::name_of(usage.route)),
                   usage);
    }
    json.end_object();
  }

  std::array<analysis::Usage, kSegments + 1> sums{};
  std::array<std::size_t, kSegments + 1> counts{};
  for (std::size_t index = 0; index < listed.size(); ++index) {
    const analysis::Usage& usage = process.usages[index];
    if (listed[index] || usage.device != device_) continue;
    const Family family = usage.is_segment ? kSegments : kBlocks;
    sums[family].allocated += usage.allocated;
    sums[family].leaked += usage.leaked;
    sums[family].short_lived += usage.short_lived;
    ++counts[family];
  }
  for (std::size_t index = 0; index < tensors_listed.size(); ++index) {
    const analysis::TensorUsage& usage = process.tensors.usages[index];
    if (!tensors_listed[index] && usage.device == device_) ++counts[static_cast<Family>(usage.kind)];
  }
  for (CellId id = 0; id < cells_.size(); ++id) {
    if (cells_[id].kind != Kind::kOtherRows) continue;
    const Family family = cells_[id].family;
    begin_row(id);
    if (family >= kBlocks) write_totals(json, sums[family]);
    json.field("otherStacks", counts[family]).end_object();
  }
  json.end_list();
}

void View::write_changes(exports::JsonWriter& json) const {
  const std::vector<Change>& changes = history_.changes();
  std::vector<bool> changed(cells_.size());
  for (const Change& change : changes) changed[change.cell] = true;
  for (const auto& [name, kind] : {std::pair("pages", Kind::kPage), std::pair("chunks", Kind::kChunk)}) {
    json.key(name).begin_list();
    for (CellId id = 0; id < cells_.size(); ++id) {
      if (changed[id] && cells_[id].kind == kind)
        json.begin_list().value(id).value(cells_[id].key).end_list();
    }
    json.end_list();
  }

  std::size_t previous = 0;
  json.field("cellCount", cells_.size()).key("changes").begin_object();
  json.list("counts", history_.ends(),
            [&](std::size_t end) { json.value(end - std::exchange(previous, end)); });
  json.list("cell", changes, [&](const Change& change) { json.value(change.cell); });
  json.list("tag", changes, [&](const Change& change) { json.value(static_cast<std::int32_t>(change.tag)); });
  json.list("bytes", changes,
            [&](const Change& change) { json.value(static_cast<std::int64_t>(change.bytes)); });
  json.list("blocks", changes,
            [&](const Change& change) { json.value(static_cast<std::int64_t>(change.blocks)); });
  json.end_object();
}

}  // namespace hbmshim::html
