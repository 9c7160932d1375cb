#include "shim/ledger/card_log.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "shim/base/log.h"

namespace hbmshim::ledger {
namespace {

// Empty if there is none.
std::string damage_to_frame(const Header& header, std::int64_t size) {
  if (size < static_cast<std::int64_t>(sizeof header)) return "is truncated";
  if (header.magic != kMagic) return "is corrupt: it does not start as a ledger does";
  if (header.version != kFormatVersion) {
    return "has format version " + std::to_string(header.version) + ", and this hbmshim reads version " +
           std::to_string(kFormatVersion);
  }
  if (!is_whole(header)) return "is corrupt: its header fails its check";
  if (size < kLogOffset || (size - kLogOffset) % sizeof(CardEntry) != 0) return "is truncated";
  // Those who append at the same moment can overshoot the largest size a little.
  if (size > 2 * kLargestFile) return "is corrupt: it is too long";
  return {};
}

}  // namespace

std::optional<CardLog> CardLog::read(const LedgerFile& file, std::string& damage) {
  const std::int64_t size = file.size();
  damage = damage_to_frame(file.read<Header>(0), size);
  if (!damage.empty()) return std::nullopt;

  CardLog log;
  log.entries_.resize((size - kLogOffset) / sizeof(CardEntry));
  file.read(kLogOffset, std::span(log.entries_));
  for (const CardEntry& entry : log.entries_) {
    if (!is_whole(entry)) {
      damage = "is corrupt: a card's entry fails its check";
      return std::nullopt;
    }
    log.apply(entry);
  }
  return log;
}

void CardLog::apply(const CardEntry& entry) {
  if (const std::optional<std::size_t> index = index_of(text_of(entry.uuid))) {
    if (entry.revision == cards_[*index].revision + 1) cards_[*index] = entry;
  } else if (cards_.size() < kMaxCards) {
    cards_.push_back(entry);
  }
}

std::optional<std::size_t> CardLog::index_of(std::string_view uuid) const {
  for (std::size_t index = 0; index < cards_.size(); ++index) {
    if (text_of(cards_[index].uuid) == uuid) return index;
  }
  return std::nullopt;
}

bool CardLog::continues(const CardLog& earlier) const {
  return length() >= earlier.length() && cards_.size() >= earlier.cards_.size() &&
         std::equal(earlier.cards_.begin(), earlier.cards_.end(), cards_.begin(),
                    [](const CardEntry& left, const CardEntry& right) { return left.uuid == right.uuid; });
}

bool CardLog::propose(const LedgerFile& file, CardEntry entry, std::string& why_not) const {
  const std::optional<std::size_t> index = index_of(text_of(entry.uuid));
  entry.revision = index ? cards_[*index].revision + 1 : 0;
  if (!index && cards_.size() == kMaxCards) {
    why_not = "is full: a group can use at most " + std::to_string(kMaxCards) + " cards";
  } else if (length() >= kMaxLogEntries) {
    why_not = "is full: a group's limits can change at most " + std::to_string(kMaxLogEntries) + " times";
  } else if (!file.append(entry)) {
    why_not = "cannot be written: " + log::error_text(errno);
  } else {
    return true;
  }
  return false;
}

void CardLog::restore(const LedgerFile& file) const {
  // The header comes last, so that a half-restored file is not trusted on its account.
  if (file.write_bytes(kLogOffset, std::as_bytes(std::span(entries_))) &&
      ftruncate(file.descriptor(), file_size()) == 0) {
    file.write(0, Header{});
  }
}

}  // namespace hbmshim::ledger
