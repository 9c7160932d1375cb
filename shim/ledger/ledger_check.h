// Keeps a member's copy of the limits current, and mends the ledger if it is damaged while in use.
#pragma once

#include <sys/stat.h>

#include <chrono>
#include <string>

#include "shim/ledger/admission.h"

namespace hbmshim::ledger {

class LedgerCheck {
 public:
  explicit LedgerCheck(const MemberSlot& member);

  // Due before every use of the file. False if the program has closed the descriptor, whose number may now be
  // that of a file of its own.
  bool check(MemberSlot& member);
  // As of the last check.
  bool was_removed() const { return was_removed_; }
  // Warns, the first time, and writes the member's own records again.
  void mend(const MemberSlot& member);
  bool owns_descriptor(const MemberSlot& member, struct stat& status) const;

 private:
  bool audit(MemberSlot& member);
  void warn_once(const MemberSlot& member, const char* what);

  struct stat joined_ {};
  std::chrono::steady_clock::time_point next_audit_;
  bool was_removed_ = false;
  bool warned_ = false;
};

}  // namespace hbmshim::ledger
