// The cards of a group and their limits, kept as a log at the end of the ledger.
//
// The kernel puts appends in one order, which lets processes agree without waiting for each other. A card's
// index is its rank by first entry. An entry takes effect only if its revision is one above the card's, so of
// those who try the same change at once, the first wins.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "shim/ledger/ledger_file.h"

namespace hbmshim::ledger {

class CardLog {
 public:
  // Checks the file's header and size too. `damage` completes the sentence "the ledger ...".
  static std::optional<CardLog> read(const LedgerFile& file, std::string& damage);

  // The entry in effect for each card.
  const std::vector<CardEntry>& cards() const { return cards_; }
  std::optional<std::size_t> index_of(std::string_view uuid) const;

  std::size_t length() const { return entries_.size(); }
  std::int64_t file_size() const { return kLogOffset + length() * sizeof(CardEntry); }
  // Whether this can be what `earlier` has grown into.
  bool continues(const CardLog& earlier) const;

  // Appends `entry` as the successor of what this log has for its card. Read again to see who won.
  bool propose(const LedgerFile& file, CardEntry entry, std::string& why_not) const;
  // Writes the header and the log back into a damaged file. All members' copies agree as far as they go.
  void restore(const LedgerFile& file) const;

 private:
  void apply(const CardEntry& entry);

  std::vector<CardEntry> entries_;
  std::vector<CardEntry> cards_;
};

}  // namespace hbmshim::ledger
