// `hbmshim top`: the tables of `hbmshim status`, kept current.
#pragma once

#include <optional>
#include <string>

namespace hbmshim::command {

struct TopRequest {
  std::optional<std::string> runtime_dir;
};

// Without a terminal, prints once.
int top(const TopRequest& request);

}  // namespace hbmshim::command
