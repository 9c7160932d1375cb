// `hbmshim status`: prints what the running groups hold.
#pragma once

#include <optional>
#include <string>

namespace hbmshim::command {

struct StatusRequest {
  std::optional<std::string> runtime_dir;
  std::optional<std::string> group;
  bool json = false;
};

int status(const StatusRequest& request);

}  // namespace hbmshim::command
