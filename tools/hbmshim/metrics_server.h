// As much of an HTTP server as a Prometheus scraper needs: one page, one request a connection.
#pragma once

#include <string>

#include "shim/base/descriptor.h"
#include "shim/base/function_ref.h"

namespace hbmshim::command {

// Answers GET /metrics with what `page` then returns. It never waits for any one client.
[[noreturn]] void serve_metrics(const Descriptor& listening, FunctionRef<std::string()> page);

}  // namespace hbmshim::command
