// Opens, creates and removes the ledgers of a runtime folder. Nothing here waits for another process.
//
// A sweeper takes the sweep lock and then looks for other locks. A joiner locks a slot and then looks for the
// sweep lock. So a ledger is never removed from under a member.
#pragma once

#include <string>
#include <vector>

#include "shim/base/runtime_dir.h"
#include "shim/ledger/ledger_file.h"

namespace hbmshim::ledger {

// Each `why_not` completes the sentence "the ledger ...", and stays empty for a mere lost race.
class Folder {
 public:
  Folder(Descriptor folder, const Home& home)
      : folder_(std::move(folder)), user_(home.user), is_shared_(home.is_shared) {}

  // Those of `home` that exist.
  static std::vector<Folder> find(const Home& home, std::string& why_not);

  bool is_shared() const { return is_shared_; }
  bool has_live(const std::string& name) const;

  // Only a regular file: of the user's, or in a shared home, one that is open to all. A missing one sets no
  // `why_not`.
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

  std::string objection_to(const struct stat& status) const;

  Descriptor folder_;
  uid_t user_;
  bool is_shared_;
};

}  // namespace hbmshim::ledger
