// UTF-16, which Windows PowerShell writes by default. iconv would load a module into the host program.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace hbmshim::config {

void append_utf8(char32_t code, std::string& text);

bool has_utf16_mark(std::string_view bytes);

// `bytes` starts with a byte order mark, which is left out. Nothing if it is cut off or has a lone surrogate.
std::optional<std::string> utf16_to_utf8(std::string_view bytes);

}  // namespace hbmshim::config
