// Opens, creates and removes the ledgers of a runtime folder. Nothing here waits for another process.
//
// A sweeper takes the sweep lock and then looks for other locks. A joiner locks a slot and then looks for the
// sweep lock. So a ledger is never removed from under a member.
#pragma once

#include <string>
#include <vector>

#include "shim/base/descriptor.h"
#include "shim/ledger/ledger_file.h"

namespace hbmshim::ledger {

// Each `why_not` completes the sentence "the ledger ...", and stays empty for a mere lost race.
class Folder {
 public:
  explicit Folder(Descriptor folder) : folder_(std::move(folder)) {}

  // Only a regular file of this user's. A missing one sets no `why_not`.
  Descriptor open(const std::string& name, std::string& why_not) const;
  // An empty ledger, which has its blocks and has slot 0 locked by the time that it gets its name.
  Descriptor create(const std::string& name, std::string& why_not) const;
  bool still_names(const std::string& name, const LedgerFile& file) const;

  // Removes the ledger, whatever is in it, unless it is in use.
  void retire(const std::string& name, const LedgerFile& file, std::string& why_not) const;
  // Does so for all ledgers, and removes what killed creators and sweepers have left.
  void sweep() const;

  std::vector<std::string> names() const;
  // "the ledger 'PATH'", to start a message with.
  std::string describe(const std::string& name) const;

 private:
  void remove_if_unlocked(const std::string& name, const LedgerFile& file) const;

  Descriptor folder_;
};

}  // namespace hbmshim::ledger
