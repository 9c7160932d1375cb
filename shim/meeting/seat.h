// What a process tells all users of its share of one card: one small file in the meeting place.
//
// Another user's seat may say anything. So a seat decides no limit, and tells nothing that /proc would hide.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "shim/meeting/roster.h"
#include "shim/meeting/swap_record.h"

namespace hbmshim::meeting {

// What the process holds and does not use, in bytes.
struct Unused {
  std::uint64_t idle = 0;
  std::uint64_t holes = 0;
  std::uint64_t movable_holes = 0;  // those that a split is sure to give back
  // As last read: in the streams' caches and, in a group, in the driver's pools.
  std::uint64_t in_driver_pools = 0;

  bool operator==(const Unused&) const = default;
};

struct SeatRecord {
  static constexpr std::uint64_t kMagic = 0x32544145534d4248;  // HBMSEAT2

  std::uint64_t magic = kMagic;
  std::int64_t pid = 0;
  std::uint64_t pid_namespace = 0;
  std::int64_t nvml_pid = 0;  // 0: unknown
  std::uint64_t card_bytes = 0;
  std::array<char, 64> group{};
  std::uint64_t group_topic = 0;
  std::uint64_t limit = 0;   // 0: none
  std::uint64_t mapped = 0;  // by the pool
  Unused unused;
  std::uint64_t waiting_calls = 0;
  std::uint64_t waits_for = 0;     // bytes, as far as they are known
  std::int64_t waiting_since = 0;  // seconds since 1970
  SwapRecord swap;
  std::uint64_t check = 0;

  bool operator==(const SeatRecord&) const = default;
};

struct Seat {
  std::string uuid;  // the card's
  Id id = 0;
  uid_t user = 0;  // the file's owner, which cannot be forged
  SeatRecord record;
  bool pid_is_visible = false;  // it is one of the reader's PID namespace
  bool is_stopped = false;
  bool is_silent = false;  // stopped, or without a sign of life for timeouts::kSilence

  std::int64_t nvml_pid() const { return record.nvml_pid != 0 ? record.nvml_pid : record.pid; }
  std::string group() const;
  // "pid 4711 of uid 1000, which is stopped", for a message.
  std::string describe() const;
};

Topic card_topic(const std::string& uuid);

// `place` is as from meeting_place. Nothing if the file is missing or makes no sense.
std::optional<Seat> read_seat(const std::string& place, const std::string& uuid, Id id);
// Of the other processes that have `mark` on the card.
std::vector<Seat> read_seats(const Roster& roster, Mark mark, const std::string& uuid);
// Of the living processes, on all cards.
std::vector<Seat> read_all_seats(const std::string& place);
// Removes those of processes that have ended, as far as this user may.
void sweep_seats(const std::string& place);

// This process's own. Not thread-safe.
class SeatFile {
 public:
  SeatFile(const std::string& place, const std::string& uuid);

  void write(SeatRecord record);
  // A sign of life. The file is made again if it has been removed or cut.
  void keep(const SeatRecord& record);

 private:
  const std::string path_;
  KeptDescriptor file_;
};

}  // namespace hbmshim::meeting
