// Gives page events and hints their regions, and passes them on to the trace or the summary.
#pragma once

#include <atomic>
#include <mutex>
#include <optional>

#include "shim/uvm/region_history.h"
#include "shim/uvm/summary.h"

namespace hbmshim::uvm {

// Thread-safe. Its lock comes before the journal's, and is never held across a call of the driver or the
// loader.
class EventRouter {
 public:
  EventRouter(trace::Recorder& recorder, bool summarises);

  // An allocation, or a variable whose name is known. It ends whatever was at its addresses. `owner` is what
  // it ends with, if anything.
  void begin(const trace::Region& region, const void* owner);
  // As with the recorder, a free takes this count before it gives up the address.
  [[nodiscard]] std::uint64_t regions() const { return regions_; }
  void end(std::uint64_t address, std::uint64_t regions_before);
  void owner_ended(const void* owner);
  [[nodiscard]] bool has_live_regions() const { return live_ > 0; }

  // What the driver says of memory that no call has told us about.
  struct Stranger {
    trace::RegionKind kind;
    std::uint64_t address = 0;
    std::uint64_t bytes = 0;
  };
  // False, with nothing added, if the address is no region's and there is no `stranger` to say what it is.
  bool add(trace::PageEvent event, const Stranger* stranger = nullptr);
  bool add(trace::Hint hint, const Stranger* stranger = nullptr);

  // For trace::Counting and trace::Dropped.
  void note(const auto& record) {
    const std::lock_guard lock(mutex_);
    write(record);
  }

  // Nothing unless it summarises.
  [[nodiscard]] std::optional<Summary::Result> result() const;

 private:
  void write(const auto& record) {
    recorder_.write(record);
    if (summary_) summary_->add(record, recorder_.journal().now_ns());
  }
  std::uint64_t define(const trace::Region& region);
  void end_now(const RegionHistory::Region& region, std::uint64_t now_ns);
  std::vector<RegionHistory::Piece> locate(std::uint64_t address, std::uint64_t bytes, std::uint64_t time_ns,
                                           const Stranger* stranger);

  trace::Recorder& recorder_;
  std::atomic<std::uint64_t> regions_ = 0;
  std::atomic<std::size_t> live_ = 0;

  mutable std::mutex mutex_;
  std::optional<Summary> summary_;
  RegionHistory known_;
  RegionHistory nameless_;  // __managed__ variables that only the driver has told of
  std::uint64_t last_end_ns_ = 0;
  std::uint64_t forgotten_until_ns_ = 0;
  std::uint64_t system_ = 0;
  std::uint64_t unknown_ = 0;
};

}  // namespace hbmshim::uvm
