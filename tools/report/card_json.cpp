#include "tools/report/card_json.h"

#include "tracer/format/names.h"

namespace hbmshim::report {

Json shares_json(const std::vector<analysis::Share>& shares) {
  return list_of(shares, [](const analysis::Share& share) -> Json {
    return {{"name", share.name}, {"bytes", share.bytes}};
  });
}

Json kinds_json(const analysis::ByKind& kinds) {
  Json json;
  for (const trace::TensorKind kind : analysis::ByKind::kKinds)
    json[std::string(trace::key_of(kind))] = kinds[kind];
  return json;
}

Json card_json(const analysis::CardUse& card) {
  return {{"device", card.device},
          {"total_bytes", card.total},
          {"libraries", shares_json(card.libraries)},
          {"rounding_bytes", card.rounding},
          {"unused_pool_bytes", card.unused_pool},
          {"unused_reserves_bytes", card.unused_reserves},
          {"overhead_bytes", card.overhead},
          {"overhead_estimated", card.estimated},
          {"managed_bytes", card.managed},
          {"spilled_bytes", card.spilled},
          {"limit_bytes", or_null(card.limit)},
          {"cache_bytes", card.segments},
          {"free_in_cache_bytes", card.free_in_cache()},
          {"tensor_bytes", card.tensors.sum()},
          {"kinds", kinds_json(card.tensors)}};
}

Json moment_json(const analysis::Moment& moment) {
  return {{"time_ns", moment.time_ns},
          {"range", or_null(moment.range)},
          {"mark", or_null(moment.mark)},
          {"step", or_null(moment.step)}};
}

Json ranges_json(const std::vector<analysis::RangeSummary>& ranges, const Style& style) {
  return list_of(style.first_of(ranges), [](const analysis::RangeSummary& range) -> Json {
    return {{"name", range.name},
            {"count", range.count},
            {"total_ns", range.total_ns},
            {"peak_bytes", range.peak_bytes},
            {"growth_bytes", range.growth_bytes}};
  });
}

}  // namespace hbmshim::report
