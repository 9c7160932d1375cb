#include "shim/config/values.h"

#include <charconv>
#include <limits>

#include "shim/config/text.h"

namespace hbmshim::config {
namespace {

using Wide = unsigned __int128;

// whole + numerator / denominator. Integers keep large sizes exact, and strtod would follow the locale.
struct Decimal {
  std::uint64_t whole = 0;
  std::uint64_t numerator = 0;
  std::uint64_t denominator = 1;
};

// Digits past this many decimal places are worth less than a byte in every unit.
constexpr std::uint64_t kLargestDenominator = 1'000'000'000'000'000'000;

std::string_view consume_digits(std::string_view& text) {
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789"));
  text.remove_prefix(digits.size());
  return digits;
}

// Leaves what follows the number in `text`, trimmed.
std::optional<Decimal> consume_decimal(std::string_view& text) {
  const std::string_view whole = consume_digits(text);
  const std::string_view fraction = consume(text, ".") ? consume_digits(text) : std::string_view();
  text = trimmed(text);
  if (whole.empty() && fraction.empty()) return std::nullopt;

  Decimal number;
  if (std::from_chars(whole.data(), whole.data() + whole.size(), number.whole).ec ==
      std::errc::result_out_of_range) {
    return std::nullopt;
  }
  for (const char digit : fraction) {
    if (number.denominator == kLargestDenominator) break;
    number.numerator = number.numerator * 10 + static_cast<std::uint64_t>(digit - '0');
    number.denominator *= 10;
  }
  return number;
}

// The power of two that a unit stands for.
std::optional<unsigned> unit_shift(std::string_view unit) {
  unsigned shift = 0;
  if (!unit.empty()) {
    if (const auto index = std::string_view("kmgt").find(to_lower(unit[0]));
        index != std::string_view::npos) {
      shift = 10 * static_cast<unsigned>(index + 1);
      unit.remove_prefix(1);
      consume(unit, "i");
    }
  }
  consume(unit, "b");
  return unit.empty() ? std::optional(shift) : std::nullopt;
}

std::optional<std::uint64_t> unit_milliseconds(std::string_view unit) {
  if (equals_any_case(unit, "ms")) return 1;
  if (unit.empty() || equals_any_case(unit, "s") || equals_any_case(unit, "sec")) return 1000;
  if (equals_any_case(unit, "m") || equals_any_case(unit, "min")) return 60'000;
  if (equals_any_case(unit, "h")) return 3'600'000;
  return std::nullopt;
}

}  // namespace

std::optional<std::uint64_t> parse_size(std::string_view text) noexcept {
  const std::optional<Decimal> number = consume_decimal(text);
  const std::optional<unsigned> shift = unit_shift(text);
  if (!number || !shift) return std::nullopt;
  // "0.5" is likely meant as a share of the card, and "1.000" as a thousand.
  if (*shift == 0 && number->denominator != 1) return std::nullopt;

  const Wide bytes =
      (Wide{number->whole} << *shift) + (Wide{number->numerator} << *shift) / number->denominator;
  if (bytes > std::numeric_limits<std::uint64_t>::max()) return std::nullopt;
  return static_cast<std::uint64_t>(bytes);
}

std::optional<double> parse_percent(std::string_view text) noexcept {
  const std::optional<Decimal> number = consume_decimal(text);
  if (!number || text != "%") return std::nullopt;
  if (number->whole > 100 || (number->whole == 100 && number->numerator > 0)) return std::nullopt;
  return static_cast<double>(number->whole) +
         static_cast<double>(number->numerator) / static_cast<double>(number->denominator);
}

std::optional<std::chrono::milliseconds> parse_duration(std::string_view text) noexcept {
  constexpr std::chrono::milliseconds kLongest = std::chrono::hours(10'000);
  const std::optional<Decimal> number = consume_decimal(text);
  const std::optional<std::uint64_t> unit = unit_milliseconds(text);
  if (!number || !unit) return std::nullopt;

  const Wide fraction = (Wide{number->numerator} * *unit + number->denominator - 1) / number->denominator;
  const Wide count = Wide{number->whole} * *unit + fraction;
  if (count > static_cast<Wide>(kLongest.count())) return std::nullopt;
  return std::chrono::milliseconds(static_cast<std::int64_t>(count));
}

std::optional<int> parse_ordinal(std::string_view text) noexcept {
  const std::string_view digits = consume_digits(text);
  int ordinal = 0;
  if (!text.empty() ||
      std::from_chars(digits.data(), digits.data() + digits.size(), ordinal).ec != std::errc())
    return std::nullopt;
  return ordinal;
}

std::optional<bool> parse_switch(std::string_view text) noexcept {
  for (const std::string_view word : {"1", "on", "true", "yes"}) {
    if (equals_any_case(text, word)) return true;
  }
  for (const std::string_view word : {"0", "off", "false", "no"}) {
    if (equals_any_case(text, word)) return false;
  }
  return std::nullopt;
}

bool means_off(std::string_view text) noexcept {
  return !parse_switch(text).value_or(true) || equals_any_case(text, "none");
}

}  // namespace hbmshim::config
