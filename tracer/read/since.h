// The peak of what each process has allocated since a mark, and who held it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tracer/read/replay.h"

namespace hbmshim::analysis {

// Device bytes as requested, on all devices together. Tensors stand in for the segments of their caches.
struct Since {
  bool has_mark = false;
  bool lacks_events = false;  // some after the mark were dropped at the size cap
  std::uint64_t peak_bytes = 0;
  std::optional<StackId> reached_by;
  // Handles and workspaces that NVIDIA's libraries have made since, and still have. They fall to whichever
  // code happens to need them first, so they are no part of the peak.
  std::uint64_t kept_by_libraries = 0;
  // Only `at_peak` is of this peak, and the rest as in the ProcessSummary.
  std::vector<Usage> usages;
  TensorSummary tensors;
};

class SinceObserver final : public Observer {
 public:
  // Each trace counts as beginning with this mark. A program's own marks of that name do not count.
  static constexpr const char* kStart = "start";

  // Of several marks with that name, the last counts.
  explicit SinceObserver(std::string mark) : mark_(std::move(mark)) {}

  [[nodiscard]] const std::string& mark() const { return mark_; }
  // In the order of Analysis::processes.
  [[nodiscard]] const std::vector<Since>& processes() const { return processes_; }

  void began(Replay&) override;
  void allocated(Replay&, const Block& block) override { add(blocks_, block); }
  void freed(Replay&, const Block& block, const trace::Free&) override { end(blocks_, block); }
  void tensor_allocated(Replay&, const Block& tensor) override { add(tensors_, tensor); }
  void tensor_freed(Replay&, const Block& tensor) override { end(tensors_, tensor); }
  void relabelled(Replay&, const Block& tensor, std::uint32_t) override;
  void other(Replay&, const trace::RawRecord& record) override;
  void ended(Replay& replay) override;

 private:
  static constexpr std::uint64_t kNever = UINT64_MAX;

  // Whether a block counts is known only at the end, so all are kept. The events since the mark are numbered.
  struct Life {
    std::uint64_t bytes = 0;
    std::uint64_t born = 0;
    std::uint64_t ended = kNever;
    std::uint32_t usage = 0;
    bool counts = true;
  };
  struct Lives {
    std::uint64_t first_id = 0;
    std::vector<Life> all;

    // Null if it is from before the mark.
    Life* find(const Block& block) {
      return block.id - first_id < all.size() ? &all[block.id - first_id] : nullptr;
    }
  };

  void restart(bool has_mark);
  void add(Lives& lives, const Block& block);
  void end(Lives& lives, const Block& block);
  void choose_what_counts(const Replay& replay);
  // Sets peak_bytes, and gives the event that first reached it.
  std::uint64_t find_peak();

  std::string mark_;
  std::vector<Since> processes_;
  Lives blocks_;
  Lives tensors_;
  std::uint64_t events_ = 0;
};

}  // namespace hbmshim::analysis
