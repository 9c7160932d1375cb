#include "tools/export/managed_tracks.h"

#include <array>
#include <string>

#include "tools/export/fair_share.h"
#include "tracer/paging/words.h"

namespace hbmshim::exports {
namespace {

std::string_view unit_of(trace::PageEventKind kind) {
  return kind == trace::PageEventKind::kCpuFault || kind == trace::PageEventKind::kGpuFault ? "count"
                                                                                            : "bytes";
}

std::string track_of(trace::PageEventKind kind) { return "managed " + std::string(paging::key_of(kind)); }

}  // namespace

void ManagedTracks::began(analysis::Replay& /*replay*/) { grids_.emplace_back(kMostSteps, 1); }

void ManagedTracks::other(analysis::Replay& replay, const trace::RawRecord& raw) {
  if (const auto event = page_event_in(raw)) {
    grids_.back().add(*event);
    const Paged paged{replay.process_index(), *event};
    if (every_event_) {
      write(replay.stacks(), paged);
    } else {
      paged_.offer(static_cast<double>(event->duration_ns), paged);
    }
  } else if (raw.tag == trace::Hint::kTag) {
    const auto hint = trace::decode<trace::Hint>(raw);
    const Hinted hinted{replay.process_index(), raw.time_ns, hint, replay.stack_of(hint.origin)};
    if (every_event_) {
      write(replay.stacks(), hinted);
    } else {
      hinted_.offer_evenly(hinted);
    }
  }
}

void ManagedTracks::ended(analysis::Replay& replay) {
  const analysis::ManagedSummary& summary = managed_.processes()[replay.process_index()];
  if (!summary.asked || summary.coverage.caveat().empty()) return;
  events_.begin("i", replay.process_index(), replay.time_ns(), summary.coverage.caveat())
      .field("cat", "managed")
      .field("s", "p");
  events_.end();
}

void ManagedTracks::finish(const analysis::Stacks& stacks) {
  const std::size_t share = fair_share(
      grids_, [](const PageGrid& grid) { return grid.cells().size(); }, kMostStepsInAll);
  for (std::size_t process = 0; process < grids_.size(); ++process) {
    grids_[process].limit(share);
    write_totals(process);
  }
  for (const auto& [weight, paged] : paged_.entries()) write(stacks, paged);
  for (const auto& [weight, hinted] : hinted_.entries()) write(stacks, hinted);
  events_.note_left_out(paged_.left_out(), "short migrations and faults");
  events_.note_left_out(hinted_.left_out(), "prefetch and advise calls");
}

void ManagedTracks::write(const analysis::Stacks& stacks, const Paged& paged) {
  const trace::PageEvent& event = paged.event;
  const std::string track = track_of(event.kind);
  const std::vector<analysis::ManagedRegion>& regions = managed_.processes()[paged.process].regions;

  JsonWriter& json =
      events_.begin_slice_edge("b", paged.process, event.start_ns, track, "managed", ++slices_);
  json.key("args").begin_object().field(unit_of(event.kind), event.amount);
  json.field("address", address_text(event.address));
  if (event.region - 1 < regions.size())
    json.field("allocated_by", regions[event.region - 1].source.text(stacks));
  if (trace::is_transfer(event.kind) && static_cast<std::size_t>(event.cause) < trace::kCauseCount) {
    json.field("cause", paging::key_of(event.cause));
  }
  json.end_object();
  events_.end();
  events_.begin_slice_edge("e", paged.process, event.start_ns + event.duration_ns, track, "managed", slices_);
  events_.end();
}

void ManagedTracks::write(const analysis::Stacks& stacks, const Hinted& hinted) {
  JsonWriter& json = events_.begin("i", hinted.process, hinted.time_ns, paging::hint_text(hinted.hint));
  json.field("cat", "managed").field("s", "p").key("args").begin_object().field("bytes", hinted.hint.bytes);
  json.field("address", address_text(hinted.hint.address))
      .field("site", stacks.own_frame(hinted.stack).text());
  json.end_object();
  events_.end();
}

// A kind that was counted starts at 0, and one that was not has no track.
void ManagedTracks::write_totals(std::size_t process) {
  std::array<std::uint64_t, trace::kPageEventKindCount> totals{};
  const auto write_total = [&](trace::PageEventKind kind, std::uint64_t time_ns) {
    events_.counter(process, time_ns, track_of(kind) + ' ' + std::string(unit_of(kind)),
                    totals[static_cast<std::size_t>(kind)]);
  };
  for (std::size_t index = 0; index < totals.size(); ++index) {
    const auto kind = static_cast<trace::PageEventKind>(index);
    if (managed_.processes()[process].coverage.has(kind)) write_total(kind, 0);
  }
  for (const auto& [place, sum] : grids_[process].cells()) {
    totals[static_cast<std::size_t>(place.kind)] += sum.amount;
    write_total(place.kind, (place.column + 1) * grids_[process].column_ns());
  }
}

}  // namespace hbmshim::exports
