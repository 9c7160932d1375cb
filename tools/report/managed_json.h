// The managed memory of one process as JSON. docs/reference/report-json.md lists the keys.
#pragma once

#include "tools/report/site_json.h"
#include "tracer/read/managed.h"

namespace hbmshim::report {

// Null if the process did not run with --uvm.
Json managed_json(const analysis::Stacks& stacks, const analysis::ManagedSummary& summary,
                  const Style& style);

}  // namespace hbmshim::report
