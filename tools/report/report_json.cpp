#include "tools/report/report_json.h"

#include <algorithm>

#include "tools/report/card_json.h"
#include "tools/report/managed_json.h"
#include "tools/report/site_json.h"
#include "tools/report/tensor_json.h"
#include "tracer/format/names.h"
#include "tracer/read/comparison.h"

namespace hbmshim::report {
namespace {

using Processes = std::span<const analysis::ProcessSummary>;

// Goes up only if a key is removed or changes its meaning.
constexpr int kReportVersion = 1;

const char* ending_key(trace::Ending ending) {
  switch (ending) {
    case trace::Ending::kNone:
      return "open";
    case trace::Ending::kExited:
      return "exited";
    case trace::Ending::kSizeCap:
      return "size_cap";
    case trace::Ending::kWriteFailed:
      return "write_failed";
  }
  return "unknown";
}

Json totals_json(Processes processes) {
  const analysis::Totals device = totals_of(processes);
  const analysis::Totals host = totals_of(processes, analysis::Memory::kHost);
  std::uint64_t refusals = 0;
  for (const analysis::ProcessSummary& process : processes) refusals += process.refusal_count;
  return {{"allocations", device.allocations + host.allocations},
          {"frees", device.frees + host.frees},
          {"peak_bytes", device.peak_bytes},
          {"leaked_bytes", device.leaked_bytes},
          {"reclaimed_bytes", device.reclaimed_bytes},
          {"allocated_bytes", device.allocated_bytes},
          {"refusal_count", refusals},
          {"complete", std::ranges::none_of(processes, &analysis::ProcessSummary::lacks_calls)}};
}

// What the whole job and each of its processes have alike.
void put_lists(const analysis::Stacks& stacks, Processes processes, const Style& style, Json& json) {
  using analysis::Memory, analysis::Order, analysis::Usage;
  const auto sites = [&](analysis::Amount Usage::*measure, Memory memory, Order order = Order::kBytes) {
    return sites_json(stacks, rank_sites(stacks, processes, measure, memory, order), style);
  };
  json["peak_sites"] = sites(&Usage::at_peak, Memory::kDevice);
  json["leak_sites"] = sites(&Usage::leaked, Memory::kDevice);
  json["short_lived_sites"] = sites(&Usage::short_lived, Memory::kDevice, Order::kBlocks);
  json["spill_sites"] = sites(&Usage::allocated, Memory::kDevice, Order::kSpilled);
  json["libraries"] = shares_json(rank_libraries(stacks, processes, &Usage::at_peak));

  json["hidden_caches"] = remarks_json(hidden_caches(stacks, processes));
  const analysis::Totals host = totals_of(processes, Memory::kHost);
  json["pinned_host"] = {{"allocations", host.allocations},
                         {"frees", host.frees},
                         {"peak_bytes", host.peak_bytes},
                         {"leaked_bytes", host.leaked_bytes},
                         {"peak_sites", sites(&Usage::at_peak, Memory::kHost)},
                         {"leak_sites", sites(&Usage::leaked, Memory::kHost)}};

  const analysis::Pauses pauses = pauses_of(processes);
  json["splits"] = {{"count", pauses.splits},
                    {"moved_bytes", pauses.moved},
                    {"freed_bytes", pauses.freed},
                    {"pauses", pauses.count},
                    {"pauses_given_up", pauses.given_up},
                    {"pause_ns", pauses.total_ns},
                    {"longest_pause_ns", pauses.longest_ns}};

  const analysis::Swaps swaps = swaps_of(processes);
  json["swaps"] = {{"swapped", swaps.swapped},       {"suspended", swaps.suspended},
                   {"returned", swaps.returned},     {"given_up", swaps.stayed},
                   {"out_bytes", swaps.copied_out},  {"skipped_bytes", swaps.not_copied},
                   {"in_bytes", swaps.copied_in},    {"moving_ns", swaps.moving_ns},
                   {"held_ns", swaps.held_ns},       {"pinned_bytes", swaps.most_pinned},
                   {"obstacle", swaps.last_obstacle}};
}

Json refusal_json(const analysis::Stacks& stacks, const analysis::RefusalSummary& refusal, bool is_survived,
                  const Style& style) {
  const bool on_host = refusal.device == trace::kHost;
  Json json = site_json(stacks, refusal.stack);
  json.update(moment_json(refusal.moment));
  json.update({{"requested_bytes", refusal.requested},
               {"device", on_host ? Json() : Json(refusal.device)},
               {"route", trace::name_of(refusal.route)},
               {"by_limit", refusal.by_limit},
               {"times", refusal.times},
               {"survived", is_survived},
               {"stack", stack_json(stacks, refusal.stack, style)},
               {"card", on_host ? Json() : card_json(refusal.card)},
               {"alive", amount_json(refusal.alive)},
               {"holders", Json::array()}});
  for (const analysis::Holder& holder : style.first_of(refusal.holders)) {
    json["holders"].emplace_back(site_json(stacks, holder.stack)).update(amount_json(holder.amount));
  }
  return json;
}

Json process_json(const analysis::Analysis& analysis, const analysis::ProcessSummary& summary,
                  const Style& style) {
  const analysis::Stacks& stacks = analysis.stacks;
  const trace::Process& process = summary.process;
  Json json = {{"rank", process.rank < 0 ? Json() : Json(process.rank)},
               {"host", process.host},
               {"pid", process.pid},
               {"command", process.command},
               {"trace", summary.path},
               {"start_unix_ns", process.start_unix_ns},
               {"duration_ns", summary.duration_ns},
               {"ending", ending_key(summary.ending)},
               {"truncated", summary.truncated}};
  json.update(totals_json({&summary, 1}));
  json["peak"] = moment_json(summary.peak);
  json["devices"] = list_of(summary.devices, [](const trace::Device& device) -> Json {
    return {{"device", device.ordinal},
            {"uuid", device.uuid},
            {"name", device.name},
            {"capacity_bytes", device.card_bytes}};
  });
  json["cards_at_peak"] = list_of(summary.cards_at_peak, card_json);
  json["cards_at_end"] = list_of(summary.cards_at_end, card_json);
  json["refusals"] = list_of(summary.refusals, [&](const auto& one) {
    return refusal_json(stacks, one, summary.has_survived(one.number), style);
  });
  json["ranges"] = ranges_json(summary.ranges, style);
  json["last_refusal"] = last_refusal_json(analysis, summary, style);
  json["tensors"] = tensors_json(analysis, summary, style);
  json["advice"] = remarks_json(advice_for(stacks, summary));
  json["dropped_events"] = summary.dropped_events;
  json["whole_from_ns"] = summary.whole_from_ns;
  put_lists(stacks, {&summary, 1}, style, json);
  return json;
}

Json run_json(const analysis::Analysis& run) {
  Json json = totals_json(run.processes);
  if (!run.left_out.empty()) json["complete"] = false;
  json["process_count"] = run.processes.size();
  json["warnings"] = run.warnings;
  return json;
}

Json figures_json(const analysis::Stacks& stacks, const analysis::SiteFigures& figures) {
  if (!figures.stack) return nullptr;
  return {{"site", stacks.own_frame(*figures.stack).text()},
          {"allocations", figures.allocations},
          {"peak_bytes", figures.peak_bytes},
          {"leaked_bytes", figures.leaked_bytes}};
}

}  // namespace

std::string report_json(const analysis::Analysis& analysis, const analysis::ManagedObserver& managed,
                        const Style& style) {
  Json json = {{"version", kReportVersion}};
  json.update(run_json(analysis));
  json["short_lived_ns"] = analysis.short_lived_ns;
  put_lists(analysis.stacks, analysis.processes, style, json);
  json["processes"] = list_of(analysis.processes, [&](const analysis::ProcessSummary& process) {
    return process_json(analysis, process, style);
  });
  for (std::size_t index = 0; index < analysis.processes.size(); ++index)
    json["processes"][index]["managed"] = managed_json(analysis.stacks, managed.processes()[index], style);
  return json.dump(2) + "\n";
}

std::string diff_json(const analysis::Analysis& before, const analysis::Analysis& after, const Style& style) {
  Json json = {{"version", kReportVersion}, {"before", run_json(before)}, {"after", run_json(after)}};
  const std::vector<analysis::SiteChange> changes = compare(before, after);
  json["sites"] = list_of(style.first_of(changes), [&](const analysis::SiteChange& change) {
    const analysis::Stacks& stacks = change.after.stack ? after.stacks : before.stacks;
    const analysis::StackId stack = change.after.stack ? *change.after.stack : *change.before.stack;
    Json site = site_json(stacks, stack);
    site.update({{"peak_growth_bytes", change.peak_growth()},
                 {"leak_growth_bytes", change.leak_growth()},
                 {"allocation_growth", change.allocation_growth()},
                 {"before", figures_json(before.stacks, change.before)},
                 {"after", figures_json(after.stacks, change.after)},
                 {"stack", stack_json(stacks, stack, style)}});
    return site;
  });
  return json.dump(2) + "\n";
}

}  // namespace hbmshim::report
