// `hbmshim report` and `hbmshim diff`: say from traces who held the GPU's memory, and what has changed.
#pragma once

#include <optional>
#include <string>

#include "tools/hbmshim/trace_input.h"

namespace hbmshim::command {

struct ListingRequest {
  TraceInput input;
  std::optional<std::string> top;
  bool whole_stacks = false;
  bool json = false;
};

struct ReportRequest : ListingRequest {
  std::optional<std::string> html;
  std::optional<std::string> since;
  std::optional<std::string> max_peak;
  bool fail_on_leak = false;
};

// 1 if a gate fails, 2 if a trace is too incomplete to pass it, else 0.
int trace_report(const ReportRequest& request);

// The input has two paths: before and after.
int trace_diff(const ListingRequest& request);

}  // namespace hbmshim::command
