// The last refusal and the tensors of one process as JSON.
#pragma once

#include "tools/report/site_json.h"
#include "tracer/read/remarks.h"
#include "tracer/read/tensor_ranking.h"

namespace hbmshim::report {

Json tensor_sites_json(const analysis::Analysis& analysis, const std::vector<analysis::TensorGroup>& sites,
                       const Style& style);

// Each is null if the process has none.
Json last_refusal_json(const analysis::Analysis& analysis, const analysis::ProcessSummary& process,
                       const Style& style);
Json tensors_json(const analysis::Analysis& analysis, const analysis::ProcessSummary& process,
                  const Style& style);

Json remarks_json(const std::vector<analysis::Remark>& remarks);

}  // namespace hbmshim::report
