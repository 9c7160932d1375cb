#include "tools/report/tensor_json.h"

#include "tools/report/card_json.h"

namespace hbmshim::report {

using analysis::TensorGroup;
using analysis::TensorUsage;

Json tensor_sites_json(const analysis::Analysis& analysis, const std::vector<TensorGroup>& sites,
                       const Style& style) {
  const auto group_json = [&](const TensorGroup& group) {
    const analysis::Frame& frame = analysis.stacks.frames[group.frame];
    Json json = frame_json(frame);
    json.update({{"source", or_null(analysis.sources.of(frame))},
                 {"bytes", group.amount.bytes},
                 {"tensors", group.amount.blocks},
                 {"kinds", kinds_json(group.kinds)}});
    return json;
  };
  return list_of(style.first_of(sites), [&](const TensorGroup& site) {
    Json json = group_json(site);
    json["stack"] = stack_json(analysis.stacks, site.stack, style);
    json["functions"] = list_of(style.first_of(site.parts), [&](const TensorGroup& function) {
      Json part = group_json(function);
      part["lines"] = list_of(style.first_of(function.parts), group_json);
      return part;
    });
    return json;
  });
}

Json last_refusal_json(const analysis::Analysis& analysis, const analysis::ProcessSummary& process,
                       const Style& style) {
  if (!process.last_refusal) return nullptr;
  const analysis::LastRefusal& refusal = *process.last_refusal;
  const bool on_host = refusal.device == trace::kHost;
  const auto sites = rank_tensors(analysis.stacks, process.tensors, &TensorUsage::at_refusal, refusal.device);
  Json json = site_json(analysis.stacks, refusal.stack);
  json.update(moment_json(refusal.moment));
  json.update({{"requested_bytes", refusal.requested},
               {"device", on_host ? Json() : Json(refusal.device)},
               {"by_limit", refusal.by_limit ? Json(*refusal.by_limit) : Json()},
               {"raised", refusal.is_raised},
               {"survived", !process.ended_by_refusal()},
               {"stack", stack_json(analysis.stacks, refusal.stack, style)},
               {"card", on_host ? Json() : card_json(refusal.card)},
               {"tensor_sites", tensor_sites_json(analysis, sites, style)}});
  return json;
}

Json tensors_json(const analysis::Analysis& analysis, const analysis::ProcessSummary& process,
                  const Style& style) {
  const analysis::TensorSummary& tensors = process.tensors;
  if (tensors.count == 0) return nullptr;
  const auto sites = [&](analysis::Amount TensorUsage::*measure) {
    return tensor_sites_json(analysis, rank_tensors(analysis.stacks, tensors, measure), style);
  };
  return {{"count", tensors.count},
          {"steps", tensors.steps},
          {"peak_bytes", tensors.peak_bytes},
          {"live_bytes", tensors.live_bytes},
          {"peak", moment_json(tensors.peak)},
          {"cards_at_peak", list_of(tensors.cards_at_peak, card_json)},
          {"peak_sites", sites(&TensorUsage::at_peak)},
          {"live_sites", sites(&TensorUsage::live)},
          {"ranges", ranges_json(tensors.ranges, style)}};
}

Json remarks_json(const std::vector<analysis::Remark>& remarks) {
  return list_of(remarks, [](const analysis::Remark& remark) -> Json {
    return {{"topic", remark.topic}, {"text", remark.text}};
  });
}

}  // namespace hbmshim::report
