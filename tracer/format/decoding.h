// Turns bytes into records: the inverse of tracer/format/encoding.h.
#pragma once

#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>

#include "tracer/format/error.h"

namespace hbmshim::trace {

// One record of any tag, valid until the next is read.
struct RawRecord {
  std::uint8_t tag = 0;
  std::uint64_t time_ns = 0;  // since the start of the trace
  std::string_view fields;
};

// Takes a LEB128 number off the front. False, with `bytes` as it was, if the number does not end in it.
inline bool take_number(std::string_view& bytes, std::uint64_t& value) {
  value = 0;
  for (std::size_t index = 0; index < bytes.size(); ++index) {
    const auto byte = static_cast<unsigned char>(bytes[index]);
    if (index == 9 && byte > 1) throw TraceError("a number has more than 64 bits");
    value |= std::uint64_t{byte & 0x7FU} << (7 * index);
    if (byte < 0x80) {
      bytes.remove_prefix(index + 1);
      return true;
    }
  }
  return false;
}

inline std::uint64_t take_number(std::string_view& bytes) {
  std::uint64_t value = 0;
  if (!take_number(bytes, value)) throw TraceError("a record ends before its last field");
  return value;
}

// Every element takes at least a byte, so a wrong count cannot ask for much memory.
inline std::size_t take_count(std::string_view& bytes) {
  const std::uint64_t count = take_number(bytes);
  if (count > bytes.size()) throw TraceError("a list or a text is longer than its record");
  return count;
}

template <typename Field, typename Number>
Field narrowed(Number value) {
  if (!std::in_range<Field>(value)) throw TraceError("a number is too large for its field");
  return static_cast<Field>(value);
}

template <typename Field>
void take_field(std::string_view& bytes, Field& field) {
  if constexpr (requires { field.fields(); }) {
    std::apply([&](auto&... part) { (take_field(bytes, part), ...); }, field.fields());
  } else if constexpr (std::is_same_v<Field, std::string>) {
    const std::size_t length = take_count(bytes);
    field = bytes.substr(0, length);
    bytes.remove_prefix(length);
  } else if constexpr (requires { field.size(); }) {
    field.resize(take_count(bytes));
    for (auto& element : field) take_field(bytes, element);
  } else if constexpr (std::is_same_v<Field, bool>) {
    field = take_number(bytes) != 0;
  } else if constexpr (std::is_enum_v<Field>) {
    field = static_cast<Field>(narrowed<std::underlying_type_t<Field>>(take_number(bytes)));
  } else if constexpr (std::is_signed_v<Field>) {
    const std::uint64_t zigzag = take_number(bytes);
    field = narrowed<Field>(static_cast<std::int64_t>(zigzag >> 1 ^ (0 - (zigzag & 1))));
  } else {
    field = narrowed<Field>(take_number(bytes));
  }
}

// Skips what a newer writer put after the known fields. An enumeration may hold a value that is newer too,
// and texts are as the program gave them: not yet printable.
template <typename Record>
Record decode(const RawRecord& raw) {
  Record record;
  std::string_view bytes = raw.fields;
  take_field(bytes, record);
  return record;
}

}  // namespace hbmshim::trace
