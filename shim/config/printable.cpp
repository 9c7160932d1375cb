#include "shim/config/printable.h"

#include <array>
#include <cstddef>

namespace hbmshim::config {
namespace {

constexpr std::size_t kLongestQuote = 120;

bool is_control(char32_t code) {
  const bool c0_or_c1 = code < 0x20 || (code >= 0x7f && code <= 0x9f);
  const bool invisible = (code >= 0x200b && code <= 0x200f) || code == 0xfeff;
  const bool breaks_or_reorders = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
  return c0_or_c1 || invisible || breaks_or_reorders;
}

std::size_t sequence_length(unsigned char lead) {
  if (lead < 0x80) return 1;
  if ((lead & 0xe0) == 0xc0) return 2;
  if ((lead & 0xf0) == 0xe0) return 3;
  if ((lead & 0xf8) == 0xf0) return 4;
  return 0;
}

// The length of the character that `text` starts with, or 0 if its first byte has to be escaped.
std::size_t printable_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text.front());
  const std::size_t length = sequence_length(lead);
  if (length == 0 || length > text.size()) return 0;

  char32_t code = length == 1 ? lead : lead & (0x7fU >> length);
  for (const char byte : text.substr(1, length - 1)) {
    if ((byte & 0xc0) != 0x80) return 0;
    code = code << 6 | (byte & 0x3f);
  }
  constexpr std::array<char32_t, 5> kSmallestOfLength = {0, 0, 0x80, 0x800, 0x10000};
  const bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
  if (code < kSmallestOfLength[length] || code > 0x10ffff || is_surrogate) return 0;
  return is_control(code) ? 0 : length;
}

}  // namespace

std::string printable(std::string_view text) {
  constexpr std::string_view kHexDigits = "0123456789abcdef";
  std::string result;
  while (!text.empty()) {
    if (const std::size_t length = printable_length(text); length > 0) {
      result += text.substr(0, length);
      text.remove_prefix(length);
    } else {
      const auto byte = static_cast<unsigned char>(text.front());
      result += {'\\', 'x', kHexDigits[byte >> 4], kHexDigits[byte & 0xf]};
      text.remove_prefix(1);
    }
  }
  return result;
}

std::string in_quotes(std::string_view text) {
  std::string result = "'";
  result += printable(text.substr(0, kLongestQuote));
  result += text.size() > kLongestQuote ? "...'" : "'";
  return result;
}

}  // namespace hbmshim::config
