// A fixture with a runtime folder of its own. One process can join many times: each is a member.
#pragma once

#include <fcntl.h>
#include <gtest/gtest.h>

#include <atomic>
#include <filesystem>
#include <set>
#include <stdexcept>

#include "shim/base/descriptor.h"
#include "shim/ledger/file_names.h"
#include "shim/ledger/ledger.h"
#include "shim/ledger/ledger_file.h"
#include "tests/unit/config/scratch_folder.h"
#include "tests/unit/ledger/forked.h"

namespace hbmshim::ledger {

using test::eventually;
using test::Forked;
using test::Shared;

inline Card numbered_card(int number, std::uint64_t limit) {
  return {.uuid = "00000000-0000-0000-0000-" + std::to_string(100000000000 + number),
          .ordinal = number,
          .card_bytes = 1000,
          .limit = limit};
}

class LedgerTest : public testing::Test {
 protected:
  std::unique_ptr<Ledger> join(const std::vector<Card>& cards = {numbered_card(0, 100)},
                               const std::string& group = "job") const {
    std::string why_not;
    std::unique_ptr<Ledger> ledger = Ledger::join(folder_.path(), group, cards, why_not);
    if (!ledger) throw std::runtime_error(why_not);
    return ledger;
  }

  // Why a join fails, without the words that name the ledger.
  std::string refusal(const std::vector<Card>& cards = {numbered_card(0, 100)}) const {
    std::string why_not;
    if (Ledger::join(folder_.path(), "job", cards, why_not)) return "(joined)";
    const std::string subject = "the ledger '" + path_ + "' ";
    return why_not.starts_with(subject) ? why_not.substr(subject.size()) : "(other subject) " + why_not;
  }

  bool change_limit(std::uint64_t limit) const {
    std::string why_not;
    return set_limit(folder_.path(), "job", numbered_card(0, 0).uuid, limit, why_not);
  }

  Descriptor open_ledger() const { return Descriptor(open(path_.c_str(), O_RDWR | O_CLOEXEC)); }

  std::set<std::string> files() const {
    std::set<std::string> names;
    for (const auto& entry : std::filesystem::directory_iterator(folder_.path())) {
      names.insert(entry.path().filename());
    }
    return names;
  }

  test::ScratchFolder folder_;
  const std::string path_ = folder_.path() + "/hbmshim-job.ledger";
};

}  // namespace hbmshim::ledger
