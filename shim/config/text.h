// Small text operations that, unlike <cctype>, do not depend on the host program's locale.
#pragma once

#include <string_view>
#include <vector>

namespace hbmshim::config {

constexpr char to_lower(char letter) noexcept {
  return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
}

bool equals_any_case(std::string_view left, std::string_view right) noexcept;

// Takes `prefix`, in any letter case, off the front of `text`, and says whether it was there.
bool consume(std::string_view& text, std::string_view prefix) noexcept;

// Without the white space around it, including the no-break spaces that come with pasted text.
std::string_view trimmed(std::string_view text) noexcept;

// Trimmed, and without one pair of quotes around it. `docker run --env-file` passes quotes on as typed.
std::string_view unwrapped(std::string_view text) noexcept;

// The trimmed parts between separators, the empty ones too.
std::vector<std::string_view> split_at(char separator, std::string_view text);

}  // namespace hbmshim::config
