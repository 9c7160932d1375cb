// All that a ledger says about its live members, checked.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "shim/ledger/card_log.h"

namespace hbmshim::ledger {

struct Snapshot {
  struct Member {
    MemberRecord identity;
    std::vector<ChargeRecord> charges;          // one for each card of the log
    std::vector<std::optional<Splits>> splits;  // the same
  };

  // `own` is the token that `file` itself holds, or 0. `damage` completes the sentence "the ledger ...".
  static std::optional<Snapshot> read(const LedgerFile& file, Token own, std::string& damage);

  // Whether any member's record for the card has the flag.
  bool any_has(std::size_t card, std::uint64_t flag) const;
  GroupReport report(const std::string& group) const;

  CardLog log;
  std::vector<Member> members;  // in the order of their slots
};

MemberReport report_member(const MemberRecord& identity, const ChargeRecord& record);
CardReport report_card(const CardEntry& entry);

}  // namespace hbmshim::ledger
