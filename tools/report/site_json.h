// Frames, stacks and call sites as JSON.
#pragma once

#include <nlohmann/json.hpp>
#include <vector>

#include "tools/report/style.h"
#include "tracer/read/ranking.h"

namespace hbmshim::report {

using Json = nlohmann::ordered_json;

// Null for an empty text, or for 0.
template <typename Value>
Json or_null(const Value& value) {
  return value == Value() ? Json() : Json(value);
}

template <typename Rows, typename Convert>
Json list_of(const Rows& rows, const Convert& convert) {
  Json list = Json::array();
  for (const auto& row : rows) list.push_back(convert(row));
  return list;
}

// "site" and its parts.
Json frame_json(const analysis::Frame& frame);
// The user's own line, as "site" and in parts.
Json site_json(const analysis::Stacks& stacks, analysis::StackId stack);
// Its library and its frames.
Json stack_json(const analysis::Stacks& stacks, analysis::StackId stack, const Style& style);
Json amount_json(const analysis::Amount& amount);
Json sites_json(const analysis::Stacks& stacks, const std::vector<analysis::RankedSite>& sites,
                const Style& style);

}  // namespace hbmshim::report
