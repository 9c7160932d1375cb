// The one way in which memory gets on and off the books.
#pragma once

#include "shim/quota/account.h"

namespace hbmshim::quota {

// Surrounds every driver call that takes or frees memory: claim, call, book. What was claimed and not booked
// is given up at the end of the scope. Without an account it does nothing, and every claim succeeds.
class Charge {
 public:
  explicit Charge(Account* account, std::uint64_t claim = 0);
  Charge(const Charge&) = delete;
  Charge& operator=(const Charge&) = delete;
  ~Charge();

  // False if the limit has no room for the claim.
  explicit operator bool() const { return granted_; }

  void add(Category book, std::uint64_t bytes);
  void remove(Category book, std::uint64_t bytes);
  void set(Category book, std::uint64_t bytes);

 private:
  void change(Category book, std::uint64_t bytes);

  Account* account_;
  std::uint64_t claim_ = 0;
  bool granted_ = true;
};

// Surrounds a free, which may wait for the GPU for a long time. Unlike a charge, it lets the overhead be
// measured meanwhile, though only upwards. `account` may be null.
class Freeing {
 public:
  explicit Freeing(Account* account);
  Freeing(const Freeing&) = delete;
  Freeing& operator=(const Freeing&) = delete;
  ~Freeing();

 private:
  Account* account_;
};

// The calling thread's last claim, if that was refused. It tells a full limit from a full card.
struct Refusal {
  Account* account = nullptr;
  std::uint64_t bytes = 0;
};
Refusal& last_refusal();

}  // namespace hbmshim::quota
