// How `hbmshim suspend` and `resume` reach processes: a file in the meeting place, whose owner cannot be
// forged.
//
// All processes of an order read its step from the one file, so either all of them are told to leave, or
// none.
#pragma once

#include <optional>
#include <span>

#include "shim/meeting/roster.h"
#include "shim/meeting/swap_record.h"

namespace hbmshim::meeting {

struct Terms {
  Step step = Step::kNone;
  std::uint64_t until_used = 0;
  Clock::duration drain{};       // how long each may wait for the GPU
  Clock::time_point expires_at;  // unless the command renews it; a stopped one must hold nobody
};

inline constexpr std::size_t kMostOrdered = 4096;

// Removes the files of commands that were killed, as far as this user may.
void sweep_orders(const std::string& place);

// The command's side. The order is withdrawn when this ends, or the process does.
class IssuedOrder {
 public:
  // Check error() afterwards. Root gives it in the name of `user`, if all the processes have that one: in a
  // user namespace, root's files look like any stranger's.
  IssuedOrder(const std::string& place, std::span<const Id> processes, const Terms& terms,
              std::optional<uid_t> user = std::nullopt);
  IssuedOrder(const IssuedOrder&) = delete;
  IssuedOrder& operator=(const IssuedOrder&) = delete;
  ~IssuedOrder();

  // 0 or an errno.
  int error() const { return error_; }
  Id id() const { return id_; }
  // Due several times a second. False once the order may have expired before Step::kLeave: a process may have
  // gone on then, so the others must not leave.
  bool renew(Step step);

 private:
  const Id id_ = random_id() | 1;
  const std::string path_;
  Roster roster_;
  Descriptor file_;
  Terms terms_;
  int error_ = 0;
};

// The process's side.
class Order {
 public:
  // Those for this process that stand, and that its user or root has given.
  static std::vector<Order> find(const Roster& roster);

  Id id() const { return id_; }
  // As last read.
  const Terms& terms() const { return terms_; }
  // Reads them again. False if the order has been withdrawn, in which case they are final.
  bool stands();

 private:
  Order(const Roster& roster, Id id, Descriptor file) : roster_(&roster), id_(id), file_(std::move(file)) {}

  const Roster* roster_;
  Id id_;
  Descriptor file_;
  Terms terms_;
};

}  // namespace hbmshim::meeting
