// `hbmshim status`: prints who holds what.
#pragma once

#include <optional>
#include <string>

namespace hbmshim::command {

struct StatusRequest {
  std::optional<std::string> runtime_dir;
  std::optional<std::string> group;
  std::optional<std::string> user;
  bool json = false;
};

int status(const StatusRequest& request);

}  // namespace hbmshim::command
