// How processes on one card ask each other for memory that they do not use.
#pragma once

#include <sys/types.h>

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "shim/base/lock_order.h"

namespace hbmshim::sharing {

// What a process can be asked for. Holes cost their holder a pause, so they are asked for last.
enum class Offer : std::uint8_t { kIdleChunks, kHoles };

// The protocol uses nothing but byte-range locks on one empty file for each card. The kernel drops them when
// a process dies, they work across PID namespaces, and there is no content to corrupt or to trust.
//
// The file has a member byte, and for each Offer a request area and an answer area. A process with a pool
// holds the member byte, and the whole answer area of what it offers. A process that is short of memory picks
// an id and holds that byte of the request area. A member that has given back all it can lets go of the
// same byte of the answer area; when nobody holds it, all have answered.
class Neighbours {
 public:
  using RequestId = off_t;

  // Never fails: without the file there are no neighbours, and a warning says why.
  Neighbours(const std::string& runtime_dir, const std::string& card);
  // The same protocol among the members of a group, in 2^42 lock bytes of its ledger.
  Neighbours(int fd, off_t first_byte) : fd_(fd), first_byte_(first_byte) {}

  // A member offers its idle chunks.
  void set_member(bool member);
  void offer_holes(bool offers);
  bool has_other_members() const;
  std::vector<RequestId> open_requests(Offer offer);
  void answer(Offer offer, RequestId id);

  // A request, for as long as the object lives. Any thread may make one.
  class Request {
   public:
    Request(const Neighbours& neighbours, Offer offer);
    Request(const Request&) = delete;
    Request& operator=(const Request&) = delete;
    ~Request();

    bool is_answered() const;

   private:
    const Neighbours& neighbours_;
    Offer offer_;
    RequestId id_;
  };

 private:
  struct Bytes {
    off_t start;
    off_t length;
  };

  bool set_offer(Offer offer, bool offers);
  void set_lock(short type, Bytes bytes) const;
  std::optional<Bytes> held_by_others(Bytes bytes) const;

  int fd_ = -1;
  off_t first_byte_ = 0;
  Ranked<Rank::kTable> mutex_;
  std::array<bool, 2> offers_{};  // by Offer, as is the next
  std::array<bool, 2> has_answered_{};
};

}  // namespace hbmshim::sharing
