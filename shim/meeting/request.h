// Asks the neighbours that have something to give, for as long as the object lives.
#pragma once

#include "shim/meeting/neighbours.h"

namespace hbmshim::meeting {

// Any thread may make one.
class Request {
 public:
  enum class To : std::uint8_t { kCard, kGroup };

  Request(Neighbours& neighbours, To to, Offer offer);
  Request(const Request&) = delete;
  Request& operator=(const Request&) = delete;
  ~Request();

  // A holder counts as having answered after timeouts::kUnresponsive if it has let the last request time out
  // and shows no sign of life, or has let the last few time out.
  bool is_answered();
  // For the end of a request that has not been served. Names the holders that have not answered, and is empty
  // if there are none.
  std::string give_up();

 private:
  std::vector<Id> pending_holders();

  Neighbours& neighbours_;
  const Offer offer_;
  const Roster::Entry entry_;
  const Clock::time_point start_ = Clock::now();
  std::set<Id> rung_;  // without those that were given up on
};

}  // namespace hbmshim::meeting
