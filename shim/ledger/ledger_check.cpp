#include "shim/ledger/ledger_check.h"

#include <utility>

#include "shim/base/log.h"

namespace hbmshim::ledger {

LedgerCheck::LedgerCheck(const MemberSlot& member) { fstat(member.file.descriptor(), &joined_); }

bool LedgerCheck::owns_descriptor(const MemberSlot& member, struct stat& status) const {
  return fstat(member.file.descriptor(), &status) == 0 && is_same_file(status, joined_);
}

bool LedgerCheck::check(MemberSlot& member) {
  struct stat status {};
  if (!owns_descriptor(member, status)) return false;
  was_removed_ = status.st_nlink == 0;
  if (status.st_size != member.log.file_size() || std::chrono::steady_clock::now() >= next_audit_)
    return audit(member);
  return true;
}

bool LedgerCheck::audit(MemberSlot& member) {
  // What looks like damage may be a file of the program's, which has taken the descriptor since the check.
  const auto may_write = [&] {
    struct stat status {};
    return owns_descriptor(member, status);
  };
  std::string damage;
  std::optional<CardLog> log = CardLog::read(member.file, damage);
  bool sound = log && log->continues(member.log);
  if (sound) {
    member.log = std::move(*log);
  } else {
    if (!may_write()) return false;
    member.log.restore(member.file);
  }

  const auto identity = member.file.read<MemberRecord>(member_offset(member.slot()));
  sound = sound && is_whole(identity) && identity.token == member.identity.token;
  const auto is_intact = [&](std::size_t index) {
    return member.file.read<ChargeRecord>(charge_offset(index, member.slot())) ==
           sealed(member.charges[index]);
  };
  for (std::size_t index = 0; sound && index < member.log.cards().size(); ++index)
    sound = is_intact(index) && is_intact(split_place(index));
  if (!sound && !may_write()) return false;
  if (!sound) mend(member);
  // A long log takes longer to read, and is read less often.
  next_audit_ = std::chrono::steady_clock::now() + std::chrono::milliseconds(100 + member.log.length());
  return true;
}

void LedgerCheck::mend(const MemberSlot& member) {
  warn_once(member, "was damaged while in use; keeping the last good limit and sums, and mending it");
  member.write_records();
}

void LedgerCheck::warn_once(const MemberSlot& member, const char* what) {
  if (!std::exchange(warned_, true)) log::warn("%s %s", member.description.c_str(), what);
}

}  // namespace hbmshim::ledger
