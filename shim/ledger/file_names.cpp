#include "shim/ledger/file_names.h"

#include <charconv>

#include "shim/ledger/report.h"

namespace hbmshim::ledger {
namespace {

constexpr std::string_view kLedgerSuffix = ".ledger";
constexpr std::string_view kDraftSuffix = ".ledger-draft";
constexpr std::string_view kRetiredSuffix = ".ledger-retired";

std::string framed(const std::string& middle, std::string_view suffix) {
  return std::string(kPrefix).append(middle).append(suffix);
}

bool is_plain(char byte) {
  return (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z') || (byte >= '0' && byte <= '9') ||
         byte == '-' || byte == '_' || byte == '.';
}

}  // namespace

std::string ledger_name(std::string_view group) {
  constexpr std::string_view kDigits = "0123456789ABCDEF";
  std::string escaped;
  for (const char byte : group) {
    if (is_plain(byte)) {
      escaped += byte;
    } else {
      escaped += {'%', kDigits[static_cast<unsigned char>(byte) >> 4], kDigits[byte & 0xf]};
    }
  }
  return framed(escaped, kLedgerSuffix);
}

std::optional<std::string> group_of(std::string_view name) {
  if (!name.starts_with(kPrefix) || !name.ends_with(kLedgerSuffix)) return std::nullopt;
  std::string group;
  const char* end = name.data() + name.size() - kLedgerSuffix.size();
  for (const char* next = name.data() + kPrefix.size(); next < end; ++next) {
    auto byte = static_cast<unsigned char>(*next);
    if (byte == '%' && end - next > 2) {
      std::from_chars(next + 1, next + 3, byte, 16);
      next += 2;
    }
    group += static_cast<char>(byte);
  }
  if (group.size() > kMaxGroupBytes || ledger_name(group) != name) return std::nullopt;
  return group;
}

std::string draft_name(std::uint64_t random) { return framed(std::to_string(random), kDraftSuffix); }

std::string retired_name(std::uint64_t inode) { return framed(std::to_string(inode), kRetiredSuffix); }

bool is_passing_name(std::string_view name) {
  return name.starts_with(kPrefix) && (name.ends_with(kDraftSuffix) || name.ends_with(kRetiredSuffix));
}

}  // namespace hbmshim::ledger
