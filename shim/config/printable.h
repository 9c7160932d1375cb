// Makes text that came from a user safe to put in a one-line message.
#pragma once

#include <string>
#include <string_view>

namespace hbmshim::config {

// `text` with each byte of a control character or of invalid UTF-8 written as \xNN. Characters that are
// invisible or that reorder a line count as control characters.
std::string printable(std::string_view text);

// printable(text) in single quotes, cut short if it is long.
std::string in_quotes(std::string_view text);

}  // namespace hbmshim::config
