#include "shim/quota/upkeep.h"

#include <utility>

#include "shim/base/log.h"

namespace hbmshim::quota {

Upkeep::Upkeep(const Seat& seat, std::string description) : description_(std::move(description)) {
  fstat(seat.file.descriptor(), &joined_);
}

bool Upkeep::owns_descriptor(const Seat& seat, struct stat& status) const {
  return fstat(seat.file.descriptor(), &status) == 0 && status.st_ino == joined_.st_ino &&
         status.st_dev == joined_.st_dev;
}

bool Upkeep::check(Seat& seat) {
  struct stat status {};
  if (!owns_descriptor(seat, status)) {
    warn_once("was closed by the program; this process keeps to the last limit and sums that it read");
    return false;
  }
  if (status.st_nlink == 0) warn_once("was removed; processes that start from now on do not share its limit");
  if (status.st_size != seat.log.file_size() || std::chrono::steady_clock::now() >= next_audit_) audit(seat);
  return true;
}

void Upkeep::audit(Seat& seat) {
  std::string damage;
  std::optional<CardLog> log = CardLog::read(seat.file, damage);
  bool sound = log && log->continues(seat.log);
  if (sound) {
    seat.log = std::move(*log);
  } else {
    seat.log.restore(seat.file);
  }

  const auto identity = seat.file.read<MemberRecord>(member_offset(seat.slot()));
  sound = sound && is_whole(identity) && identity.token == seat.identity.token;
  for (std::size_t index = 0; sound && index < seat.log.cards().size(); ++index) {
    sound = seat.file.read<ChargeRecord>(charge_offset(index, seat.slot())) == sealed(seat.charges[index]);
  }
  if (!sound) mend(seat);
  // A long log takes longer to read, and is read less often.
  next_audit_ = std::chrono::steady_clock::now() + std::chrono::milliseconds(100 + seat.log.length());
}

void Upkeep::mend(const Seat& seat) {
  warn_once("was damaged while in use; keeping the last good limit and sums, and mending it");
  seat.write_records();
}

void Upkeep::warn_once(const char* what) {
  if (!std::exchange(warned_, true)) log::warn("%s %s", description_.c_str(), what);
}

}  // namespace hbmshim::quota
