// Follows an analysis, and makes a web page of it that needs no other file.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <vector>

#include "tools/export/levels.h"
#include "tools/export/marks.h"
#include "tools/export/page_grid.h"
#include "tools/html/view.h"
#include "tracer/read/managed.h"
#include "tracer/read/replay.h"

namespace hbmshim::html {

struct PageLimits {
  std::size_t bytes = 20'000'000;
  std::size_t room = 1'000'000;  // for all views together, in the unit of History::size()
};

class Page : public analysis::Observer {
 public:
  explicit Page(const PageLimits& limits = {}) : limits_(limits), spans_(limits.room / kRoomPerSpan) {}

  void began(analysis::Replay& replay) override;
  void allocated(analysis::Replay& replay, const analysis::Block& block) override;
  void freed(analysis::Replay& replay, const analysis::Block& block, const trace::Free& free) override;
  void refused(analysis::Replay& replay, const trace::Refusal& refusal, analysis::StackId stack) override;
  void tensor_allocated(analysis::Replay& replay, const analysis::Block& tensor) override;
  void tensor_freed(analysis::Replay& replay, const analysis::Block& tensor) override;
  void relabelled(analysis::Replay& replay, const analysis::Block& tensor,
                  std::uint32_t usage_before) override;
  void other(analysis::Replay& replay, const trace::RawRecord& raw) override;
  void ended(analysis::Replay& replay) override;

  // Gives up detail until the page is under the limit. Throws std::length_error if it never is.
  std::string finish(const analysis::Analysis& analysis, const analysis::ManagedObserver& managed);

 private:
  static constexpr std::size_t kRoomPerSpan = 50;
  static constexpr std::size_t kRoomPerHeatCell = 4;
  static constexpr std::size_t kRoomPerRegion = 50;

  View& view(const analysis::Replay& replay, std::int32_t device);
  void share(std::size_t room);
  [[nodiscard]] std::string data(const analysis::Analysis& analysis, const analysis::ManagedObserver& managed,
                                 std::size_t room) const;

  PageLimits limits_;
  exports::Levels levels_;
  std::map<std::int32_t, View> open_views_;  // of the process at hand, by device
  std::deque<View> views_;
  exports::OpenRanges open_ranges_;
  exports::KeptSpans spans_;
  std::vector<exports::PageGrid> heat_maps_;  // by process
};

}  // namespace hbmshim::html
