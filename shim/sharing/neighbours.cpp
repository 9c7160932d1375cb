#include "shim/sharing/neighbours.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>

#include "shim/base/log.h"
#include "shim/base/random.h"
#include "shim/base/runtime_dir.h"

namespace hbmshim::sharing {
namespace {

constexpr off_t kArea = off_t{1} << 40;
constexpr off_t kRequestIds = kArea - 4;  // the kernel would merge locks in areas that touch
constexpr off_t kMember = 0;
constexpr off_t requests(Offer offer) { return offer == Offer::kIdleChunks ? kArea : 2 * kArea; }
constexpr off_t answers(Offer offer) { return offer == Offer::kIdleChunks ? 3 * kArea : 2; }
constexpr std::size_t kMostRequests = 256;  // on one round

}  // namespace

Neighbours::Neighbours(const std::string& runtime_dir, const std::string& card) {
  std::string why_not;
  if (const Descriptor folder = open_runtime_dir(runtime_dir, why_not)) {
    const std::string name = "pool-" + card + ".lock";
    fd_ = open_for_this_process([&] {
      // Only shared locks are ever taken, so reading is enough, and a folder can serve several users.
      const int fd =
          openat(folder.get(), name.c_str(), O_RDONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC,
                 S_IRUSR | S_IWUSR | S_IRGRP | S_IROTH);
      return fd >= 0 ? fd : -errno;
    });
    if (fd_ < 0) why_not = name + ": " + log::error_text(-fd_);
  }
  if (fd_ < 0) {
    log::warn(
        "cannot trade idle GPU memory with other processes (%s); HBMSHIM_RUNTIME_DIR names another folder",
        why_not.c_str());
  }
}

void Neighbours::set_member(bool member) {
  const std::lock_guard lock(mutex_);
  if (set_offer(Offer::kIdleChunks, member)) set_lock(member ? F_RDLCK : F_UNLCK, {kMember, 1});
}

void Neighbours::offer_holes(bool offers) {
  const std::lock_guard lock(mutex_);
  set_offer(Offer::kHoles, offers);
}

// Returns whether that was a change.
bool Neighbours::set_offer(Offer offer, bool offers) {
  if (std::exchange(offers_[static_cast<int>(offer)], offers) == offers) return false;
  set_lock(offers ? F_RDLCK : F_UNLCK, {answers(offer), kRequestIds});
  return true;
}

bool Neighbours::has_other_members() const { return held_by_others({kMember, 1}).has_value(); }

std::vector<Neighbours::RequestId> Neighbours::open_requests(Offer offer) {
  // The kernel names one lock in a range at a time, so the parts on either side of it are searched next.
  std::vector<RequestId> ids;
  std::vector<Bytes> unsearched = {{requests(offer), kRequestIds}};
  while (!unsearched.empty() && ids.size() < kMostRequests) {
    const Bytes range = unsearched.back();
    unsearched.pop_back();
    const auto held = range.length > 0 ? held_by_others(range) : std::nullopt;
    if (!held || held->start < range.start) continue;
    ids.push_back(held->start - requests(offer));
    unsearched.push_back({range.start, held->start - range.start});
    unsearched.push_back({held->start + 1, range.start + range.length - held->start - 1});
  }
  const std::lock_guard lock(mutex_);
  const auto index = static_cast<int>(offer);
  if (ids.empty() && std::exchange(has_answered_[index], false) && offers_[index])
    set_lock(F_RDLCK, {answers(offer), kRequestIds});
  return ids;
}

void Neighbours::answer(Offer offer, RequestId id) {
  const std::lock_guard lock(mutex_);
  set_lock(F_UNLCK, {answers(offer) + id, 1});
  has_answered_[static_cast<int>(offer)] = true;
}

Neighbours::Request::Request(const Neighbours& neighbours, Offer offer)
    : neighbours_(neighbours),
      offer_(offer),
      // Even, because the kernel would merge the locks of two neighbouring ids.
      id_(static_cast<RequestId>(random_number().value_or(0) % (kRequestIds / 2)) * 2) {
  neighbours_.set_lock(F_RDLCK, {requests(offer_) + id_, 1});
}

Neighbours::Request::~Request() { neighbours_.set_lock(F_UNLCK, {requests(offer_) + id_, 1}); }

bool Neighbours::Request::is_answered() const {
  return !neighbours_.held_by_others({answers(offer_) + id_, 1});
}

void Neighbours::set_lock(short type, Bytes bytes) const {
  struct flock lock {
    .l_type = type, .l_whence = SEEK_SET, .l_start = first_byte_ + bytes.start, .l_len = bytes.length
  };
  if (fd_ >= 0) fcntl(fd_, F_OFD_SETLK, &lock);
}

std::optional<Neighbours::Bytes> Neighbours::held_by_others(Bytes bytes) const {
  struct flock lock {
    .l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = first_byte_ + bytes.start, .l_len = bytes.length
  };
  if (fd_ < 0 || fcntl(fd_, F_OFD_GETLK, &lock) != 0 || lock.l_type == F_UNLCK) return std::nullopt;
  return Bytes{lock.l_start - first_byte_, lock.l_len};
}

}  // namespace hbmshim::sharing
