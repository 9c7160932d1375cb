// A device's memory as other processes meet it: its figures and offers, and its regard for strangers.
#pragma once

#include "shim/base/alarm.h"
#include "shim/heap/geometry.h"
#include "shim/sharing/company.h"

namespace hbmshim::memory {

class DeviceMemory;

// The keeper keeps all this current, but it sleeps while nothing happens, and a neighbour may look before its
// next round. So the keeper *arms* the Presence, and the first change after that offers everything and wakes
// it. Thread-safe.
class Presence {
 public:
  explicit Presence(DeviceMemory& device) : device_(device) {}

  // Takes the seat, the first time.
  meeting::Neighbours& neighbours();
  // Null before that.
  const meeting::Neighbours* known_neighbours() const { return is_seated_ ? neighbours_.get() : nullptr; }

  // After the pool has served or taken back a block. Most calls only read a flag. No lock may be held.
  enum class Change : std::uint8_t { kAllocation, kFree, kOrderedFree, kStreamOrderedFree };
  void note(Change change, std::uint64_t bytes) {
    if ((flags_.load(std::memory_order_relaxed) & (bytes > heap::kSmallLimit ? kAny : kArmed)) != 0)
        [[unlikely]]
      report(change, bytes);
  }
  // The same for a stream's cache. Neighbours count on none of that, so the keeper's rounds tell them enough.
  void note_stream_order() {
    if ((flags_.load(std::memory_order_relaxed) & kArmed) != 0) [[unlikely]]
      report(Change::kStreamOrderedFree, 0);
  }
  // For any other change, under any lock before Rank::kPresence.
  void stir();
  void stir_and_publish();
  // Only once it has its seat.
  void publish();

  // The process has made a GPU call, or the lookout has news. They take no lock.
  void note_gpu_call();
  void wake() { alarm_.ring(); }

  // It loads NVML, so no lock may be held.
  sharing::Company look_for_company(bool is_urgent = false);
  // Makes the seat again, if the process has had one.
  void keep_seat() {
    if (is_seated_) neighbours_->keep_seat();
  }
  // Null unless the keeper runs.
  const sharing::CompanyWatch* company() const { return has_keeper_ ? company_.get() : nullptr; }

  // The rest is for the keeper. There is nobody to answer for an offer before it runs, so both it and the
  // thread that has started it say so.
  void keeper_started();
  struct Activity {
    bool memory = false;
    bool gpu = false;
  };
  // Begins a round. Returns what there has been since the last.
  Activity arm();
  // Ends it. An offer stays while the memory keeps changing, even if there is nothing to give right now.
  void settle(const Activity& activity, bool has_context);
  // A long sleep ends with the next activity.
  void sleep(Clock::duration longest);

 private:
  static constexpr unsigned kArmed = 1;
  static constexpr unsigned kWatched = 2;          // a neighbour may be reading the figures
  static constexpr unsigned kBesideStrangers = 4;  // or nobody has looked yet
  static constexpr unsigned kAny = kArmed | kWatched | kBesideStrangers;

  void report(Change change, std::uint64_t bytes);
  void leave_nothing_to_strangers(Change change, std::uint64_t bytes, bool may_have_come);
  void set_flag(unsigned flag, bool is_set);

  DeviceMemory& device_;
  std::atomic<unsigned> flags_ = 0;
  std::atomic<bool> gpu_was_used_ = false;
  std::atomic<bool> is_dozing_ = false;
  std::atomic<bool> has_keeper_ = false;
  Alarm alarm_;

  std::once_flag seating_;
  std::atomic<bool> is_seated_ = false;
  std::unique_ptr<meeting::Neighbours> neighbours_;
  std::unique_ptr<sharing::CompanyWatch> company_;

  Ranked<Rank::kPresence> mutex_;  // for the rest, and for changing an offer or kArmed
  // Since the round began: the least and the most unused memory, and how often it was in between.
  std::uint64_t least_unused_ = 0;
  std::uint64_t most_unused_ = 0;
  int repeats_ = 0;
};

}  // namespace hbmshim::memory
