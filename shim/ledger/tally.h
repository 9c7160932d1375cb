// What a member knows of the other members' charges on one card.
#pragma once

#include <vector>

#include "shim/ledger/ledger_file.h"

namespace hbmshim::ledger {

class Tally {
 public:
  // Each stops at the largest number, and does not wrap.
  struct Sums {
    std::uint64_t charged = 0;
    std::uint64_t claimed = 0;  // if every open claim were granted
  };

  Tally(std::size_t card, std::size_t own_slot) : card_(card), own_slot_(own_slot), slots_(own_slot + 1) {}

  // Reads the card's records. False if that of a live member is damaged, or if `own` is not in its place. A
  // damaged record counts as it was last seen.
  bool refresh(const LedgerFile& file, const ChargeRecord& own);
  // Asks the kernel about each member that counts for something. Until then, the dead count too.
  void drop_dead(const LedgerFile& file);

  Sums sums() const;
  std::size_t slots() const { return slots_.size(); }
  // The last good records of the others, without those known to be dead.
  std::vector<ChargeRecord> records() const;

 private:
  struct Slot {
    ChargeRecord record;
    Token dead = 0;  // a token never comes back to life
    bool damaged = false;

    bool counts() const { return record.token != dead; }
  };

  bool take(const LedgerFile& file, std::size_t index, ChargeRecord record);

  std::size_t card_;
  std::size_t own_slot_;
  std::vector<Slot> slots_;  // up to the highest that has been seen in use
  std::vector<ChargeRecord> buffer_;
};

}  // namespace hbmshim::ledger
