// The processes that `suspend` or `resume` is meant for.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "shim/meeting/seat.h"

namespace hbmshim::command {

struct JobName {
  std::optional<std::string> group;
  std::optional<std::string> pid;
  std::optional<std::string> user;
};

// A process's seats, one for each card that it uses. What is not about a card is the same in all.
struct Member {
  std::vector<meeting::Seat> seats;

  const meeting::Seat& seat() const { return seats.front(); }
  const meeting::SwapRecord& swap() const { return seat().record.swap; }
  // "pid 4711"
  std::string name() const;
};

class Job {
 public:
  // Throws Failure unless there is such a job, and the caller is its owner or root.
  Job(const std::string& runtime_dir, const JobName& name);

  const std::string& place() const { return roster_.path(); }
  const std::map<meeting::Id, Member>& members() const { return members_; }
  std::vector<meeting::Id> ids() const;
  // Nothing if its processes are of several.
  std::optional<uid_t> user() const;
  // Reads the seats again, and drops the processes that have ended. Throws Failure once all have, or if one
  // gives no sign of life.
  void look();
  // "pid 4711 of uid 1000", or empty, for one on the same card.
  std::string neighbour(const meeting::Seat& seat, meeting::Id id) const;

 private:
  void read_seats();

  meeting::Roster roster_;
  std::map<meeting::Id, Member> members_;
};

}  // namespace hbmshim::command
