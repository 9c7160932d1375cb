// The fixture of the quota's tests. They go by what the simulated card holds, which no hook can change.
#pragma once

#include "shim/ledger/report.h"
#include "tests/preload/support/hoard.h"
#include "tests/preload/support/shim_test.h"

namespace hbmshim::test {

inline constexpr size_t kLimit = 2 * kGiB;
// With the page that holds the library's own small block.
inline constexpr size_t kContext = 66 * kMiB;

// One card of 8 GiB, on which all of a test's processes share a limit of 2 GiB as the group "team".
class Quota : public ShimTest {
 protected:
  void SetUp() override {
    ShimTest::SetUp();
    set({"CUDASIM_DEVICES=8G", "HBMSHIM_LIMIT=2G", "HBMSHIM_GROUP=team"});
  }

  // What the ledger has for the group.
  [[nodiscard]] size_t charged() const {
    std::string why_not;
    const auto group = ledger::read_group(path("run"), "team", why_not).value_or(ledger::GroupReport{});
    if (!why_not.empty()) throw std::runtime_error(why_not);
    size_t sum = 0;
    for (const ledger::CardReport& card : group.cards) {
      for (const ledger::MemberReport& member : card.members) sum += member.charge;
    }
    return sum;
  }

  // Whether the card and the ledger both come to this. Only for a group that is alone on the card.
  [[nodiscard]] testing::AssertionResult settles_at(size_t bytes) const {
    if (eventually([&] { return cudasim_card_bytes(0) == bytes && charged() == bytes; }))
      return testing::AssertionSuccess();
    return testing::AssertionFailure() << "the card holds " << cudasim_card_bytes(0) << " and the ledger "
                                       << charged() << ", not " << bytes;
  }
};

template <typename Case>
class QuotaWith : public Quota, public testing::WithParamInterface<Case> {};

struct Variant {
  const char* name;
  Settings settings;
};

inline testing::AssertionResult is_at_limit(size_t held, size_t limit = kLimit) {
  if (held >= limit / 100 * 97 && held <= limit + limit / 100) return testing::AssertionSuccess();
  return testing::AssertionFailure() << held / kMiB << " MiB are held under a limit of " << limit / kMiB;
}

// Lets a puppet allocate until it is refused, and returns what the card then holds for it.
inline size_t fill(Puppet& puppet) { return puppet.run("exhaust", {kBlocks}); }

}  // namespace hbmshim::test
