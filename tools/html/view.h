// What the page shows of one process on one device, or of its pinned host memory.
#pragma once

#include <cstdint>
#include <optional>
#include <unordered_map>
#include <vector>

#include "tools/export/heaviest.h"
#include "tools/export/json_writer.h"
#include "tools/export/timeline.h"
#include "tools/html/history.h"
#include "tools/html/stack_table.h"
#include "tracer/read/mapped_runs.h"
#include "tracer/read/replay.h"

namespace hbmshim::html {

class View {
 public:
  // `room` is in the unit of History::size().
  View(std::size_t process, std::int32_t device, std::size_t room);

  // Each takes the level that the event led to.
  void allocated(const analysis::Usage& usage, const analysis::Block& block, const exports::Level& level);
  void freed(const analysis::Block& block, const exports::Level& level);
  void tensor_allocated(const analysis::TensorUsage& usage, const analysis::Block& tensor,
                        const exports::Level& level);
  void tensor_freed(const analysis::Block& tensor, const exports::Level& level);
  // Of the process's last refusal. An error that PyTorch raised has no route.
  void refused(const analysis::ProcessSummary& process, std::optional<trace::Route> route,
               exports::Level level);
  void remapped(const trace::PoolOpened& pool, const trace::Chunk& chunk, const exports::Level& level);
  void remapped(const trace::PoolOpened& pool, const trace::PagesGone& pages, const exports::Level& level);
  void paused(const trace::Pause& pause, const exports::Level& level);
  void advance(const exports::Level& level);

  // This is no event: the tensor has had its new kind from its birth on.
  void relabelled(const analysis::TensorUsage& usage, const analysis::Block& tensor,
                  std::uint32_t usage_before);
  // Comes after the last event, and before limit().
  void ended(const analysis::ProcessSummary& process);

  [[nodiscard]] std::size_t size() const { return history_.size(); }
  // Gives up moments, minor stacks and at last the pool's map. No event may follow.
  void limit(std::size_t room);
  void write(exports::JsonWriter& json, const analysis::ProcessSummary& process, StackTable& stacks) const;

  [[nodiscard]] std::size_t process() const { return process_; }
  [[nodiscard]] std::int32_t device() const { return device_; }

 private:
  static constexpr std::size_t kMostPauses = 2000;

  // A kChunk is a whole chunk, or a piece of a split one.
  enum class Kind : std::uint8_t { kRow, kTensorRow, kOtherRows, kPage, kChunk, kGone };

  // Rows are joined only within a family, so that the sums by kind stay exact. Those below these two are the
  // kinds of tensors.
  using Family = std::uint8_t;
  static constexpr Family kBlocks = trace::kTensorKindCount;
  static constexpr Family kSegments = kBlocks + 1;

  struct Cell {
    Kind kind = Kind::kRow;
    Family family = kBlocks;
    std::uint64_t key = 0;   // the index of a usage, a family, or an address in pages
    std::uint64_t most = 0;  // the most bytes that a row has had alive

    [[nodiscard]] bool is_row() const { return kind == Kind::kRow || kind == Kind::kTensorRow; }
    [[nodiscard]] bool of_map() const { return kind == Kind::kPage || kind == Kind::kChunk; }
  };

  struct Refused {
    std::uint64_t event = 0;
    std::uint64_t time_ns = 0;
    analysis::StackId stack = 0;
    std::uint64_t requested = 0;
    std::optional<trace::Route> route;
    std::optional<bool> by_limit;
    std::uint64_t number = 0;  // for ProcessSummary::has_survived
    std::uint64_t times = 1;   // in a row
  };

  struct Paused {
    std::uint64_t event = 0;
    std::uint64_t end_ns = 0;
    trace::Pause pause;
  };

  CellId cell(Kind kind, std::uint64_t key);
  CellId tensor_row(const analysis::TensorUsage& usage, const analysis::Block& tensor);
  void remap(const trace::PoolOpened& pool, const std::vector<analysis::MappedRuns::Change>& runs);
  void limit_rows(std::size_t most);
  void drop_map();
  void write_rows(exports::JsonWriter& json, const analysis::ProcessSummary& process,
                  StackTable& stacks) const;
  void write_refusals(exports::JsonWriter& json, const analysis::ProcessSummary& process,
                      StackTable& stacks) const;
  void write_pauses(exports::JsonWriter& json) const;
  void write_changes(exports::JsonWriter& json) const;

  std::size_t process_;
  std::int32_t device_;
  History history_;
  exports::Timeline timeline_;  // finer than the history, once that is sampled
  std::vector<Cell> cells_;
  // By kind and key, in runs of neighbouring keys, which keeps the table in the processor's cache.
  std::unordered_map<std::uint64_t, std::vector<CellId>> cell_ids_;
  std::vector<Refused> refusals_;       // the first ones and the last
  std::uint64_t first_unsurvived_ = 0;  // the event of the first refusal since the process last got memory
  std::unordered_map<std::uint64_t, std::uint64_t> births_;  // the event of each live tensor, by its id
  analysis::MappedRuns mapped_;
  exports::Heaviest<Paused> pauses_{kMostPauses};  // the longest
  analysis::Pauses pause_totals_;
  bool map_dropped_ = false;
};

}  // namespace hbmshim::html
