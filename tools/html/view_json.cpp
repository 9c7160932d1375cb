// The part of View that page/state.js reads back.
#include <algorithm>
#include <string_view>
#include <utility>

#include "tools/html/view.h"
#include "tracer/format/names.h"

namespace hbmshim::html {
namespace {

// Column by column, and each as differences, since that compresses best.
void write_levels(exports::JsonWriter& json, std::string_view name,
                  const std::vector<exports::Level>& levels) {
  const auto column = [&](std::string_view key, auto exports::Level::*figure) {
    std::uint64_t previous = 0;
    json.list(key, levels, [&](const exports::Level& level) {
      const std::uint64_t value = level.*figure;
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
  json.list("refusals", refusals_, [&](const Refused& refused) {
    json.begin_object().field("event", refused.event).field("time", refused.time_ns);
    json.field("stack", stacks.use(refused.stack)).field("route", trace::name_of(refused.refusal.route));
    json.field("bytes", refused.refusal.requested).field("byLimit", refused.refusal.by_limit);
    json.field("times", refused.times).end_object();
  });
  write_pauses(json);
  write_levels(json, "moments", history_.moments());
  if (timeline_.levels().size() > history_.moments().size())
    write_levels(json, "timeline", timeline_.levels());
  write_rows(json, process, stacks);
  write_changes(json);
  json.end_object();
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
  std::vector<bool> listed(process.usages.size());
  json.key("rows").begin_list();
  for (CellId id = 0; id < cells_.size(); ++id) {
    if (cells_[id].kind != Kind::kRow) continue;
    const analysis::Usage& usage = process.usages[cells_[id].key];
    listed[cells_[id].key] = true;
    json.begin_object().field("cell", id).field("stack", stacks.use(usage.stack));
    write_totals(json.field("route", trace::name_of(usage.route)), usage);
    json.end_object();
  }

  for (CellId id = 0; id < cells_.size(); ++id) {
    if (cells_[id].kind != Kind::kOtherRows) continue;
    analysis::Usage sum;
    std::size_t count = 0;
    for (std::size_t index = 0; index < listed.size(); ++index) {
      const analysis::Usage& usage = process.usages[index];
      if (listed[index] || usage.device != device_) continue;
      sum.allocated += usage.allocated;
      sum.leaked += usage.leaked;
      sum.short_lived += usage.short_lived;
      ++count;
    }
    write_totals(json.begin_object().field("cell", id).field("otherStacks", count), sum);
    json.end_object();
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
