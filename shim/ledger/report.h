// A ledger's content, for those who look at a group from outside.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "shim/base/runtime_dir.h"
#include "shim/config/settings.h"

namespace hbmshim::ledger {

inline constexpr std::uint64_t kNoLimit = std::numeric_limits<std::uint64_t>::max();

inline constexpr std::size_t kMaxMembers = 256;
inline constexpr std::size_t kMaxCards = 16;
inline constexpr std::size_t kMaxGroupBytes = 64;

// One process on one card. The first four are bytes, and add up to what the card holds for the process, plus
// its managed memory.
struct Figures {
  std::uint64_t live = 0;      // the program's allocations on every route, at their physical size
  std::uint64_t idle = 0;      // pool chunks without a block
  std::uint64_t holes = 0;     // the unused rest of the other chunks
  std::uint64_t overhead = 0;  // what the driver took unasked
  std::uint64_t managed = 0;   // the part of `live` that is managed memory
  std::uint64_t peak = 0;      // the most that all but `idle` have come to
  std::uint64_t refusals = 0;
  std::uint64_t spilled = 0;  // host memory that backs allocations; in none of the other figures

  bool operator==(const Figures&) const = default;
};

// What `--uvm` has counted for one process on one card.
struct Paging {
  std::uint64_t migrated_in = 0;  // bytes, from the host or another card
  std::uint64_t migrated_out = 0;
  std::uint64_t faults = 0;   // the card's fault groups, and the CPU's faults
  std::uint64_t dropped = 0;  // records

  bool operator==(const Paging&) const = default;
};

// What one process has done on one card to give back the holes in its chunks.
struct Splits {
  std::uint64_t count = 0;
  std::uint64_t moved = 0;     // live bytes that were copied
  std::uint64_t freed = 0;     // bytes of holes that went back to the driver
  std::uint64_t pause_ns = 0;  // also of pauses that gave up

  bool operator==(const Splits&) const = default;
};

struct MemberReport {
  std::int64_t pid = 0;  // in the member's own PID namespace
  std::string command;
  std::uint64_t charge = 0;
  Figures figures;
  std::size_t slot = 0;  // unlike the pid, no two live members of a group have the same
  bool wants_paging = false;
  std::optional<Paging> paging;  // only while it is counted
  std::optional<Splits> splits;  // nothing if the ledger has no place for them; see SplitRecord
  std::optional<uid_t> user;     // only in a shared group; else it is the group's
};

struct CardReport {
  std::string uuid;
  int ordinal = 0;  // for the member that first brought the card
  std::uint64_t card_bytes = 0;
  std::uint64_t limit = kNoLimit;
  std::vector<MemberReport> members;  // the live ones that have ever had a charge or a refusal on it
};

struct GroupReport {
  std::string name;
  std::vector<CardReport> cards;  // those that a live member sees
  Home home;                      // where it was found; the user is the owner of the file
};

Home home_of(const config::Settings& settings);

// Creates nothing. Nothing if the group has no live member, or if its ledger cannot be read or trusted; only
// in the second case is `why_not` set.
std::optional<GroupReport> read_group(const Home& home, const std::string& group, std::string& why_not);

struct Survey {
  std::vector<GroupReport> groups;    // those with a live member, by name
  std::vector<std::string> problems;  // a line for each ledger, or folder, that cannot be read or trusted
};

// The user's own and the shared ones, and for root those of all users. Creates nothing.
Survey read_all_groups(const std::string& runtime_dir);

// Removes the user's ledgers that have no live member.
void sweep(const std::string& runtime_dir);

// Changes a running group's limit on one card.
bool set_limit(const Home& home, const std::string& group, const std::string& uuid, std::uint64_t limit,
               std::string& why_not);

}  // namespace hbmshim::ledger
