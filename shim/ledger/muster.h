// Tells a group's members of each other while a cleaner has removed their ledger, and they are in two.
#pragma once

#include "shim/base/runtime_dir.h"
#include "shim/ledger/ledger_file.h"
#include "shim/meeting/roster.h"

namespace hbmshim::ledger {

// A member that holds memory marks its group and its ledger's file in the folder above the runtime folder,
// which outlasts the removal of that too.
class Muster {
 public:
  Muster(const Home& home, const std::string& name);

  // In the place of the file before.
  void mark(const LedgerFile& file);
  // Rings those whose charges are in another file than this one, and returns how many they are.
  std::size_t call_strays(const LedgerFile& file) const;

 private:
  meeting::Topic topic_of(const LedgerFile& file) const;

  meeting::Roster roster_;
  const meeting::Id id_ = meeting::own_id();
  meeting::Topic group_ = 0;
  std::optional<meeting::Topic> marked_;
};

}  // namespace hbmshim::ledger
