// The one way in which memory gets on and off the Account.
#pragma once

#include "shim/driver/status.h"
#include "shim/quota/account.h"

namespace hbmshim::quota {

// Surrounds every driver call that takes or frees memory: claim, call, add. What was claimed and not added
// is given up at the end of the scope. Without an account it does nothing, and every claim succeeds.
class Charge {
 public:
  explicit Charge(Account* account, std::uint64_t claim = 0);
  Charge(const Charge&) = delete;
  Charge& operator=(const Charge&) = delete;
  ~Charge();

  // Short if the limit has no room for the claim.
  const Status& status() const { return status_; }
  Account* account() const { return account_; }

  void add(Category category, std::uint64_t bytes);
  void remove(Category category, std::uint64_t bytes);
  void set(Category category, std::uint64_t bytes);

 private:
  void change(Category category, std::uint64_t bytes);

  Account* account_;
  std::uint64_t claim_ = 0;
  Status status_;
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

}  // namespace hbmshim::quota
