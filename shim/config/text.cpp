#include "shim/config/text.h"

#include <algorithm>
#include <array>

namespace hbmshim::config {
namespace {

constexpr std::array<std::string_view, 10> kSpaces = {
    " ",      "\t", "\r", "\n", "\f", "\v",
    "\u00a0",  // no-break space
    "\u202f",  // narrow no-break space
    "\u200b",  // zero-width space
    "\ufeff",  // byte order mark, which joining two files leaves in the middle
};

}  // namespace

bool equals_any_case(std::string_view left, std::string_view right) noexcept {
  return std::equal(left.begin(), left.end(), right.begin(), right.end(),
                    [](char a, char b) { return to_lower(a) == to_lower(b); });
}

bool consume(std::string_view& text, std::string_view prefix) noexcept {
  if (!equals_any_case(text.substr(0, prefix.size()), prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

std::string_view trimmed(std::string_view text) noexcept {
  std::size_t before = 0;
  do {
    before = text.size();
    for (const std::string_view space : kSpaces) {
      if (text.starts_with(space)) text.remove_prefix(space.size());
      if (text.ends_with(space)) text.remove_suffix(space.size());
    }
  } while (text.size() != before);
  return text;
}

std::string_view unwrapped(std::string_view text) noexcept {
  text = trimmed(text);
  const bool is_quoted =
      text.size() >= 2 && text.front() == text.back() && (text[0] == '"' || text[0] == '\'');
  return is_quoted ? trimmed(text.substr(1, text.size() - 2)) : text;
}

std::vector<std::string_view> split_at(char separator, std::string_view text) {
  std::vector<std::string_view> parts;
  for (std::size_t start = 0; start <= text.size();) {
    const std::size_t end = std::min(text.find(separator, start), text.size());
    parts.push_back(trimmed(text.substr(start, end - start)));
    start = end + 1;
  }
  return parts;
}

}  // namespace hbmshim::config
