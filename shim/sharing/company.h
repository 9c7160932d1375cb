// Who else is on a card, and whether they can ask for memory.
#pragma once

#include "shim/base/lock_order.h"
#include "shim/driver/process_watch.h"
#include "shim/meeting/neighbours.h"

namespace hbmshim::sharing {

enum class Company : std::uint8_t {
  kNone,
  kNeighbours,  // all have a seat in the meeting place
  kStrangers,   // one has none, or NVML cannot tell
};

// Thread-safe. The process must have a context on the card. It loads NVML, so no lock may be held.
class CompanyWatch {
 public:
  struct Own {
    std::uint64_t mapped = 0;
    // The most that its managed memory can take of the card. NVML charges that to nobody.
    FunctionRef<std::uint64_t()> managed;
    // For when the list alone does not tell.
    FunctionRef<std::optional<std::int64_t>(const driver::ProcessWatch&)> find_pid;
  };

  CompanyWatch(std::string uuid, meeting::Neighbours& neighbours)
      : uuid_(std::move(uuid)), neighbours_(neighbours) {}

  // NVML's lists are read only if the card's used memory has moved by more than the pool's, or long after
  // the last time. With company they are read less often still, unless `is_urgent`.
  Company look(const Own& own, bool is_urgent);

  // This process's in NVML's lists, as of the last look.
  std::optional<std::int64_t> nvml_pid() const {
    return pid_ != 0 ? std::optional(pid_.load()) : std::nullopt;
  }
  bool has_looked() const { return has_looked_; }
  bool has_nvml() const { return has_nvml_; }

 private:
  using Processes = std::vector<driver::ProcessWatch::Process>;

  Company read_lists(const driver::ProcessWatch& watch, const Own& own);
  void find_own_pid(const driver::ProcessWatch& watch, const Processes& listed, const Own& own);

  const std::string uuid_;
  meeting::Neighbours& neighbours_;
  std::atomic<bool> has_looked_ = false;
  std::atomic<bool> has_nvml_ = false;
  std::atomic<std::int64_t> pid_ = 0;

  Ranked<Rank::kCompany> mutex_;  // for the rest
  std::optional<driver::ProcessWatch> watch_;
  Company company_ = Company::kStrangers;
  std::uint64_t used_elsewhere_ = 0;
  Clock::time_point listed_at_;
  int searches_for_pid_ = 0;
  bool is_behind_ = false;  // the last look has put the lists off
};

}  // namespace hbmshim::sharing
