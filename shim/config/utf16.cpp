#include "shim/config/utf16.h"

#include <array>

namespace hbmshim::config {
namespace {

constexpr std::string_view kLittleEndianMark = "\xff\xfe";
constexpr std::string_view kBigEndianMark = "\xfe\xff";

bool is_high_surrogate(char32_t unit) { return (unit & 0xfc00) == 0xd800; }
bool is_low_surrogate(char32_t unit) { return (unit & 0xfc00) == 0xdc00; }

}  // namespace

void append_utf8(char32_t code, std::string& text) {
  constexpr std::array<char32_t, 4> kLeadBits = {0x00, 0xc0, 0xe0, 0xf0};
  int continuations = 0;
  for (const char32_t bound : {0x80, 0x800, 0x10000}) continuations += code >= bound ? 1 : 0;
  text += static_cast<char>(kLeadBits[continuations] | code >> (6 * continuations));
  while (continuations-- > 0) text += static_cast<char>(0x80 | (code >> (6 * continuations) & 0x3f));
}

bool has_utf16_mark(std::string_view bytes) {
  return bytes.starts_with(kLittleEndianMark) || bytes.starts_with(kBigEndianMark);
}

std::optional<std::string> utf16_to_utf8(std::string_view bytes) {
  if (bytes.size() % 2 != 0) return std::nullopt;
  const std::size_t high_byte = bytes.starts_with(kLittleEndianMark) ? 1 : 0;
  const auto unit_at = [&](std::size_t at) -> char32_t {
    return static_cast<unsigned char>(bytes[at + high_byte]) << 8 |
           static_cast<unsigned char>(bytes[at + 1 - high_byte]);
  };

  std::string text;
  for (std::size_t at = 2; at < bytes.size(); at += 2) {
    char32_t code = unit_at(at);
    if (is_low_surrogate(code)) return std::nullopt;
    if (is_high_surrogate(code)) {
      at += 2;
      if (at == bytes.size() || !is_low_surrogate(unit_at(at))) return std::nullopt;
      code = 0x10000 + ((code & 0x3ff) << 10 | (unit_at(at) & 0x3ff));
    }
    append_utf8(code, text);
  }
  return text;
}

}  // namespace hbmshim::config
