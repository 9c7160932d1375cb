// `hbmshim metrics`: prints or serves what the running groups hold, for Prometheus.
#pragma once

#include <optional>
#include <string>

namespace hbmshim::command {

struct MetricsRequest {
  std::optional<std::string> runtime_dir;
  std::optional<std::string> listen;  // as for listen_on
  bool hide_commands = false;
};

// Does not return while it serves.
int metrics(const MetricsRequest& request);

}  // namespace hbmshim::command
