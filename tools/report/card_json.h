// Cards, moments and ranges as JSON.
#pragma once

#include "tools/report/site_json.h"

namespace hbmshim::report {

Json shares_json(const std::vector<analysis::Share>& shares);
Json kinds_json(const analysis::ByKind& kinds);
Json card_json(const analysis::CardUse& card);
Json moment_json(const analysis::Moment& moment);
Json ranges_json(const std::vector<analysis::RangeSummary>& ranges, const Style& style);

}  // namespace hbmshim::report
