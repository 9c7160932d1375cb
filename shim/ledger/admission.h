// How a process gets a place in a ledger.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "shim/ledger/card_log.h"
#include "shim/ledger/folder.h"
#include "shim/ledger/ledger.h"

namespace hbmshim::ledger {

// A member's place, and what it has written there.
struct MemberSlot {
  LedgerFile file{-1};      // from open_for_this_process
  std::string description;  // as from Folder::describe
  MemberRecord identity;
  std::array<ChargeRecord, kMaxCards> charges;
  CardLog log;
  std::vector<std::size_t> indexes;  // in the log, of each card that the member brought

  std::size_t slot() const { return slot_of(identity.token); }
  bool write_charge(std::size_t index) const {
    return file.write(charge_offset(index, slot()), charges[index]);
  }
  bool write_records() const;
  // Brings over the records and the limits of the same process's place in a ledger that was removed.
  void take_over(const MemberSlot& before);
};

// Creates the ledger if it is missing or has no member, in the first folder of `home` that can take it.
std::optional<MemberSlot> take_slot(const Home& home, const std::string& name, const std::vector<Card>& cards,
                                    std::string& why_not);

}  // namespace hbmshim::ledger
