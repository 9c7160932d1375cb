// The start of a trace file. docs/reference/trace-format.md describes the whole file.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <string_view>

namespace hbmshim::trace {

static_assert(std::endian::native == std::endian::little);

inline constexpr std::array<char, 8> kMagic = {'H', 'B', 'M', 'T', 'R', 'A', 'C', 'E'};
// Goes up only for a change that an older reader would misread. New tags and new fields at the end of a
// record need none: readers skip both.
inline constexpr std::uint32_t kVersion = 1;
// A trace whose oldest events were dropped, of which a reader of kVersion would give too low totals.
inline constexpr std::uint32_t kThinnedVersion = 2;
inline constexpr std::string_view kExtension = ".hbmtrace";

enum class Ending : std::uint32_t {
  kNone,  // the process is running, was killed, or ended without its exit handlers
  kExited,
  kSizeCap,
  kWriteFailed,  // a full disk, mostly
};

// FNV-1a over all bytes of all records.
class Checksum {
 public:
  constexpr void add(std::string_view bytes) {
    for (const char byte : bytes) state_ = (state_ ^ static_cast<unsigned char>(byte)) * 16777619U;
  }
  [[nodiscard]] constexpr std::uint32_t value() const { return (state_ ^ state_ >> 24) & 0xFFFFFFU; }

 private:
  std::uint32_t state_ = 2166136261U;
};

// How far the file is valid. It is one word, so that a kill cannot come between its halves.
struct Commit {
  static constexpr int kLengthBits = 40;
  static constexpr std::uint64_t kLongestFile = (std::uint64_t{1} << kLengthBits) - 1;

  std::uint64_t length;  // from the start of the file; whatever follows means nothing
  std::uint32_t checksum;

  [[nodiscard]] constexpr std::uint64_t word() const {
    return std::uint64_t{checksum} << kLengthBits | length;
  }
  static constexpr Commit of(std::uint64_t word) {
    return {word & kLongestFile, static_cast<std::uint32_t>(word >> kLengthBits)};
  }
};

struct Header {
  std::array<char, 8> magic = kMagic;
  std::uint32_t version = kVersion;
  Ending ending = Ending::kNone;
  std::uint64_t commit = Commit{24, Checksum().value()}.word();
};
static_assert(sizeof(Header) == 24);

}  // namespace hbmshim::trace
