#include "shim/meeting/seat.h"

#include <fcntl.h>
#include <sys/resource.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <ctime>

#include "shim/base/processes.h"
#include "shim/base/timeouts.h"

namespace hbmshim::meeting {
namespace {

constexpr std::string_view kPrefix = "hbmshim-seat-";
constexpr std::size_t kUuidLength = 36;

std::string seat_path(const std::string& place, const std::string& uuid, Id id) {
  return std::string(place).append("/").append(kPrefix).append(uuid).append("-").append(std::to_string(id));
}

std::uint64_t check_word(const SeatRecord& record) {
  static_assert(std::has_unique_object_representations_v<SeatRecord>);
  return Hash().add({reinterpret_cast<const char*>(&record), offsetof(SeatRecord, check)}).value();
}

// The bounds keep sums over seats, and of times, from wrapping.
constexpr std::uint64_t kLargestCard = std::uint64_t{1} << 48;

bool makes_sense(const SwapRecord& swap) {
  const auto is_time = [](Clock::duration time) {
    return static_cast<std::uint64_t>(time.count()) >> 61 == 0;
  };
  const Tenure& tenure = swap.tenure;
  const Holding& holding = swap.holding;
  return tenure.residence <= Residence::kSuspended && is_time(tenure.idle_at.time_since_epoch()) &&
         is_time(tenure.stays_until.time_since_epoch()) && is_time(tenure.turn_from.time_since_epoch()) &&
         is_time(tenure.turn) && is_time(swap.want.since.time_since_epoch()) &&
         std::max({holding.movable, holding.swappable, holding.pinned, holding.swapped, swap.want.bytes,
                   swap.want.lacks, swap.moved, swap.to_move}) <= kLargestCard;
}

bool makes_sense(const SeatRecord& record) {
  const Unused& unused = record.unused;
  return record.magic == SeatRecord::kMagic && record.check == check_word(record) &&
         record.card_bytes <= kLargestCard && record.mapped <= record.card_bytes &&
         unused.idle <= record.mapped && unused.holes <= record.mapped - unused.idle &&
         unused.movable_holes <= unused.holes && unused.in_driver_pools <= kLargestCard &&
         record.waiting_since >= 0 && makes_sense(record.swap);
}

// Calls `visit` with the card and the id of each file that is named as a seat, for at most `longest`.
void visit_seats(const std::string& place, Clock::duration longest,
                 FunctionRef<void(const Roster&, const std::string&, Id)> visit) {
  Roster roster(place);
  if (roster.attach() != 0) return;
  const std::vector<std::string> names = names_in(AT_FDCWD, place, std::string(kPrefix));
  const Clock::time_point deadline = Clock::now() + longest;
  for (const std::string& name : names) {
    const std::size_t id_at = kPrefix.size() + kUuidLength + 1;
    Id id = 0;
    if (name.size() <= id_at) continue;
    std::from_chars(&name[id_at], name.data() + name.size(), id);
    const std::string uuid = name.substr(kPrefix.size(), kUuidLength);
    if (id >> kIdBits == 0 && seat_path("", uuid, id) == "/" + name) visit(roster, uuid, id);
    if (Clock::now() > deadline) return;
  }
}

bool may_live(const Roster& roster, const std::string& uuid, Id id) {
  return roster.may_have({Mark::kPresent, card_topic(uuid), id});
}

}  // namespace

std::string Seat::group() const {
  return {record.group.data(), strnlen(record.group.data(), record.group.size())};
}

std::string Seat::describe() const {
  return "pid " + std::to_string(pid_is_visible ? record.pid : nvml_pid()) + " of uid " +
         std::to_string(user) + (pid_is_visible ? "" : " in another container") +
         (is_stopped ? ", which is stopped" : "");
}

Topic card_topic(const std::string& uuid) { return topic_of(Hash().add(uuid)); }

std::optional<Seat> read_seat(const std::string& place, const std::string& uuid, Id id) {
  // Nothing but a regular file is read, and opening a FIFO does not wait.
  const Descriptor file(
      open(seat_path(place, uuid, id).c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
  struct stat status {};
  if (!file || fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  Seat seat{uuid, id, status.st_uid};
  constexpr int kLooks = 3;  // a reader can meet a record that is half written
  for (int look = 0; !makes_sense(seat.record); ++look) {
    if (look == kLooks || pread(file.get(), &seat.record, sizeof seat.record, 0) != sizeof seat.record)
      return std::nullopt;
  }
  seat.pid_is_visible = seat.record.pid_namespace == pid_namespace();
  seat.is_stopped = seat.pid_is_visible && is_stopped(seat.record.pid);
  seat.is_silent = seat.is_stopped || status.st_mtime < time(nullptr) - timeouts::kSilence.count();
  return seat;
}

std::vector<Seat> read_seats(const Roster& roster, Mark mark, const std::string& uuid) {
  std::vector<Seat> seats;
  for (const Id id : roster.list(mark, card_topic(uuid)).ids) {
    if (std::optional<Seat> seat = read_seat(roster.path(), uuid, id)) seats.push_back(std::move(*seat));
  }
  return seats;
}

std::vector<Seat> read_all_seats(const std::string& place) {
  std::vector<Seat> seats;
  visit_seats(place, timeouts::kLongestSurvey, [&](const Roster& roster, const std::string& uuid, Id id) {
    std::optional<Seat> seat = read_seat(place, uuid, id);
    if (seat && may_live(roster, uuid, id)) seats.push_back(std::move(*seat));
  });
  return seats;
}

void sweep_seats(const std::string& place) {
  visit_seats(place, timeouts::kLongestSweep, [&](const Roster& roster, const std::string& uuid, Id id) {
    const std::string path = seat_path(place, uuid, id);
    struct stat status {};
    const bool may_remove =
        geteuid() == 0 || (lstat(path.c_str(), &status) == 0 && status.st_uid == geteuid());
    if (may_remove && !may_live(roster, uuid, id)) unlink(path.c_str());
  });
}

SeatFile::SeatFile(const std::string& place, const std::string& uuid)
    : path_(seat_path(place, uuid, own_id())) {}

void SeatFile::write(SeatRecord record) {
  const int fd = file_.get();
  // Going past that limit is a SIGXFSZ, which would end the program.
  if (rlimit limit{}; fd < 0 || getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur < sizeof record)
    return;
  record.check = check_word(record);
  // With an old record in its place, others would count on memory that is no longer there.
  if (pwrite(fd, &record, sizeof record, 0) != sizeof record) (void)!ftruncate(fd, 0);
}

void SeatFile::keep(const SeatRecord& record) {
  if (struct stat status{}; file_.get(status) < 0 || status.st_nlink == 0) {
    constexpr mode_t kReadableByAll = S_IRUSR | S_IWUSR | S_IRGRP | S_IROTH;
    unlink(path_.c_str());
    if (!file_.reset([&] { return open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR); }))
      return;
    fchmod(file_.get(), kReadableByAll);
  }
  write(record);
}

}  // namespace hbmshim::meeting
