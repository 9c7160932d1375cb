#include "shim/config/config_lines.h"

#include "shim/config/text.h"

namespace hbmshim::config {
namespace {

constexpr auto kNowhere = std::string_view::npos;

bool is_blank_or_comment(std::string_view text) {
  text = trimmed(text);
  return text.empty() || text.starts_with('#') || text.starts_with(';');
}

// As in a shell, a mark starts a comment only after a space, so that a path may hold one.
std::string_view before_comment(std::string_view text) {
  for (std::size_t at = text.find_first_of(" \t"); at != kNowhere; at = text.find_first_of(" \t", at + 1)) {
    if (text.substr(at + 1).starts_with('#') || text.substr(at + 1).starts_with(';'))
      return text.substr(0, at);
  }
  return text;
}

std::string_view consume_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
  text.remove_prefix(line.size());
  consume(text, "\r");
  consume(text, "\n");
  return line;
}

ConfigLine split_line(std::string_view text) {
  if (!consume(text, "export ")) consume(text, "export\t");
  const std::size_t equals = before_comment(text).find('=');
  if (equals == kNowhere) return {.fault = "expected key = value"};
  const std::string_view key = unwrapped(text.substr(0, equals));
  if (key.empty()) return {.fault = "expected a key before ="};

  const std::string_view rest = text.substr(equals + 1);
  const std::string_view value = trimmed(rest);
  if (!value.starts_with('"') && !value.starts_with('\'')) {
    return {.key = key, .value = trimmed(before_comment(rest))};
  }
  const std::size_t closing = value.find(value.front(), 1);
  if (closing == kNowhere) return {.fault = "the quote is not closed"};
  if (!is_blank_or_comment(value.substr(closing + 1))) return {.fault = "text follows the closing quote"};
  return {.key = key, .value = trimmed(value.substr(1, closing - 1))};
}

}  // namespace

std::vector<ConfigLine> split_config(std::string_view text) {
  std::vector<ConfigLine> lines;
  for (int number = 1; !text.empty(); ++number) {
    const std::string_view content = trimmed(consume_line(text));
    if (is_blank_or_comment(content)) continue;
    ConfigLine& line = lines.emplace_back(split_line(content));
    line.number = number;
    line.text = content;
  }
  return lines;
}

}  // namespace hbmshim::config
