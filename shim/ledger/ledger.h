// A process's place in its group's ledger: the file in which the processes of a group add up what they hold.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <string>
#include <vector>

#include "shim/ledger/report.h"

namespace hbmshim::ledger {

// A card as a joining process sees it.
struct Card {
  std::string uuid;  // 8-4-4-4-12 hexadecimal digits
  int ordinal = 0;
  std::uint64_t card_bytes = 0;
  std::uint64_t limit = kNoLimit;  // becomes the group's, unless a live member has brought one for this card
  std::uint64_t cap = kNoLimit;    // this process takes the group's limit to be at most this
};

struct Balance {
  std::uint64_t limit = kNoLimit;  // after the cap
  std::uint64_t others = 0;        // the charges of the other members
};

// No call waits for another process, apart from the bounded pauses of try_raise. If the file is removed, the
// next call makes it again, with the same limits and charges. A `card` is an index into
// the list given to join(). Calls on one card, publish_paging and publish_splits aside, must not overlap;
// calls on different cards may. Never destroyed in the library: the place is given up when the process ends
// or calls exec, and a forked child has no part in it.
class Ledger {
 public:
  // Null if the ledger cannot be opened or trusted, or is full;
  // `why_not` then names the file and the cause.
  static std::unique_ptr<Ledger> join(const Home& home, const std::string& group,
                                      const std::vector<Card>& cards, std::string& why_not);
  ~Ledger();

  // `action` runs before a removed file is made again, and must not call the ledger.
  void before_remaking(std::function<void()> action);

  // Makes `charge` this process's whole charge on the card, if the group then stays within its limit.
  // Otherwise the charge stays as it was. Neither a dead member nor one that is itself about to be refused
  // causes a refusal, unless it is stopped between publishing its claim and withdrawing it: a claim that
  // outlasts the pauses, 150 ms at most, counts as a charge.
  bool try_raise(std::size_t card, std::uint64_t charge);
  // The same without a check: for less than before, and for memory that the driver has already taken.
  void set(std::size_t card, std::uint64_t charge);

  // Cheap enough to call a hundred times a second: it may count a member that died within the last 100 ms, or
  // in a large group 10 ms for each member.
  Balance balance(std::size_t card);
  // Its `limit`, without a look at the other members.
  std::uint64_t limit(std::size_t card);

  void publish(std::size_t card, const Figures& figures);
  // Nothing while the counters are unavailable.
  void publish_paging(std::size_t card, const std::optional<Paging>& paging);
  void publish_splits(std::size_t card, const Splits& totals);
  GroupReport report() const;

  // For tests: the ledger's descriptor, and a card's index in the file, which is the same for every member.
  int descriptor() const;
  std::size_t index_of(std::size_t card) const;

 private:
  struct State;
  explicit Ledger(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace hbmshim::ledger
