// The layout of a ledger's file, and the meaning of the locks on it. Numbers are in the machine's byte order.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>
#include <type_traits>

#include "shim/ledger/report.h"

namespace hbmshim::ledger {

inline constexpr std::array<char, 8> kMagic = {'H', 'B', 'M', 'L', 'E', 'D', 'G', 'R'};
inline constexpr std::uint64_t kFormatVersion = 1;

// Names one stay of one process in a slot. Never 0.
using Token = std::uint64_t;

// Each record ends in a check word, and has a size that keeps it within one page: the kernel then never ends
// a write halfway, not even for SIGKILL.

struct Header {
  std::array<char, 8> magic = kMagic;
  std::uint64_t version = kFormatVersion;
  std::uint64_t check = 0;

  bool operator==(const Header&) const = default;
};

struct MemberRecord {
  Token token = 0;
  std::int64_t pid = 0;
  std::array<char, 232> command{};
  std::uint64_t check = 0;
};

// Stands in a shared ledger in the place of the command, which /proc may hide from other users.
struct SharedIdentity {
  std::uint64_t empty_command = 0;
  std::uint64_t pid_namespace = 0;
  std::uint64_t user = 0;
};

// One member on one card. A member keeps all kMaxCards of its records whole, so that zeros show as damage.
struct ChargeRecord {
  static constexpr std::uint32_t kSeesCard = 1;
  static constexpr std::uint32_t kBroughtLimit = 2;
  static constexpr std::uint32_t kHasAsked = 4;  // has had a charge or a refusal
  static constexpr std::uint32_t kWantsPaging = 8;
  static constexpr std::uint32_t kCountsPaging = 16;

  Token token = 0;
  std::uint32_t flags = 0;
  std::uint32_t dropped = 0;  // this and the three after `figures` are a Paging
  std::uint64_t charge = 0;
  std::uint64_t claim = 0;  // if not 0, the charge that the member is trying for
  Figures figures;
  std::uint64_t migrated_in = 0;
  std::uint64_t migrated_out = 0;
  std::uint64_t faults = 0;
  std::uint64_t check = 0;

  bool operator==(const ChargeRecord&) const = default;
};

// A member's Splits on one card. A ChargeRecord is full, and release 0.1.0 refuses a file of another size. So
// this lies in the member's ChargeRecord for the card split_place(card), unless the member sees that card.
// Read as a ChargeRecord it has no flags, charge or claim, and every release then passes over it.
struct SplitRecord {
  Token token = 0;
  std::array<std::uint64_t, 3> zeros{};
  Splits splits;
  std::array<std::uint64_t, 7> unused{};
  std::uint64_t check = 0;
};

static_assert(offsetof(SplitRecord, splits) == offsetof(ChargeRecord, figures));

constexpr std::size_t split_place(std::size_t card) { return (card + kMaxCards / 2) % kMaxCards; }

// Introduces a card, or changes its limit. See card_log.h.
struct CardEntry {
  std::array<char, 64> uuid{};
  std::int64_t ordinal = 0;
  std::uint64_t card_bytes = 0;
  std::uint64_t limit = kNoLimit;
  std::uint64_t revision = 0;
  Token author = 0;  // 0: set from outside the group
  std::array<std::uint64_t, 2> unused{};
  std::uint64_t check = 0;
};

static_assert(sizeof(MemberRecord) == 256 && sizeof(ChargeRecord) == 128 && sizeof(CardEntry) == 128);

constexpr std::int64_t member_offset(std::size_t slot) { return 4096 + slot * sizeof(MemberRecord); }

constexpr std::int64_t charge_offset(std::size_t card, std::size_t slot) {
  return member_offset(kMaxMembers) + (card * kMaxMembers + slot) * sizeof(ChargeRecord);
}

inline constexpr std::int64_t kLogOffset = charge_offset(kMaxCards, 0);
inline constexpr std::size_t kMaxLogEntries = 65536;
inline constexpr std::int64_t kLargestFile = kLogOffset + kMaxLogEntries * sizeof(CardEntry);

// Lock bytes, which have nothing to do with the data at the same offsets. In every format version, byte 0 is
// for sweepers, and a file with a lock on any other byte is in use.
inline constexpr std::int64_t kSweepLock = 0;
// Gives the right to write a slot's records.
constexpr std::int64_t slot_lock(std::size_t slot) { return 1 + static_cast<std::int64_t>(slot); }
// A token is the offset of a byte that its process locks once its records are written. A record counts while
// that byte is locked, so whoever takes a dead member's slot does not bring its charges back to life.
inline constexpr int kTokenRandomBits = 52;
constexpr Token first_token(std::size_t slot) { return (Token{1} << 61) + (Token{slot} << kTokenRandomBits); }
constexpr std::size_t slot_of(Token token) { return (token - first_token(0)) >> kTokenRandomBits; }

// Every step can be undone, so a change within one word always shows.
template <typename Record>
std::uint64_t check_word(const Record& record) {
  static_assert(std::has_unique_object_representations_v<Record>);
  std::array<std::uint64_t, sizeof(Record) / 8 - 1> words{};
  std::memcpy(words.data(), &record, sizeof words);
  std::uint64_t sum = sizeof(Record);
  for (const std::uint64_t word : words) {
    sum = (sum ^ word) * 0x9e3779b97f4a7c15;
    sum ^= sum >> 32;
  }
  return sum;
}

template <typename Record>
Record sealed(Record record) {
  record.check = check_word(record);
  return record;
}

template <typename Record>
bool is_whole(const Record& record) {
  return record.check == check_word(record);
}

template <std::size_t kSize>
std::string_view text_of(const std::array<char, kSize>& field) {
  return {field.data(), strnlen(field.data(), kSize)};
}

}  // namespace hbmshim::ledger
