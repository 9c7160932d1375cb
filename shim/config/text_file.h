// Reads a small text file that a user named, without ever waiting on it.
#pragma once

#include <cstddef>
#include <string>

namespace hbmshim::config {

inline constexpr std::size_t kLargestTextFile = std::size_t{64} << 10;

struct TextFile {
  std::string text;   // UTF-16 with a byte order mark has been turned into UTF-8
  std::string error;  // not empty: why there is no text
  bool is_missing = false;
};

TextFile read_text_file(const std::string& path);

}  // namespace hbmshim::config
