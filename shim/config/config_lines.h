// The syntax of a config file: one `key = value` a line. Knows nothing of what the keys mean.
#pragma once

#include <string_view>
#include <vector>

namespace hbmshim::config {

// The views point into the text that was split.
struct ConfigLine {
  int number = 0;  // from 1
  std::string_view text;
  std::string_view key;
  std::string_view value;  // without its quotes or comment
  std::string_view fault;  // not empty: what is wrong with the line, which then has no key or value
};

// Every line that is neither blank nor a comment.
std::vector<ConfigLine> split_config(std::string_view text);

}  // namespace hbmshim::config
