// What the page shows of one process on one device, or of its pinned host memory.
#pragma once

#include <cstdint>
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
  void refused(const trace::Refusal& refusal, analysis::StackId stack, exports::Level level);
  void remapped(const trace::PoolOpened& pool, const trace::Chunk& chunk, const exports::Level& level);
  void remapped(const trace::PoolOpened& pool, const trace::PagesGone& pages, const exports::Level& level);
  void paused(const trace::Pause& pause, const exports::Level& level);
  void advance(const exports::Level& level);

  [[nodiscard]] std::size_t size() const { return history_.size(); }
  // Gives up moments, minor stacks and at last the pool's map. No event may follow.
  void limit(std::size_t room);
  void write(exports::JsonWriter& json, const analysis::ProcessSummary& process, StackTable& stacks) const;

  [[nodiscard]] std::size_t process() const { return process_; }
  [[nodiscard]] std::int32_t device() const { return device_; }

 private:
  static constexpr std::size_t kMostPauses = 2000;

  // A kChunk is a whole chunk, or a piece of a split one.
  enum class Kind : std::uint8_t { kRow, kOtherRows, kPage, kChunk, kGone };

  struct Cell {
    Kind kind = Kind::kRow;
    std::uint64_t key = 0;   // the index of a usage, or an address in pages
    std::uint64_t most = 0;  // the most bytes that a row has had alive

    [[nodiscard]] bool of_map() const { return kind == Kind::kPage || kind == Kind::kChunk; }
  };

  struct Refused {
    std::uint64_t event = 0;
    std::uint64_t time_ns = 0;
    trace::Refusal refusal;
    analysis::StackId stack = 0;
    std::uint64_t times = 1;  // in a row
  };

  struct Paused {
    std::uint64_t event = 0;
    std::uint64_t end_ns = 0;
    trace::Pause pause;
  };

  CellId cell(Kind kind, std::uint64_t key);
  void remap(const trace::PoolOpened& pool, const std::vector<analysis::MappedRuns::Change>& runs);
  void limit_rows(std::size_t most);
  void drop_map();
  void write_rows(exports::JsonWriter& json, const analysis::ProcessSummary& process,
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
  std::vector<Refused> refusals_;  // the first ones and the last
  analysis::MappedRuns mapped_;
  exports::Heaviest<Paused> pauses_{kMostPauses};  // the longest
  analysis::Pauses pause_totals_;
  bool map_dropped_ = false;
};

}  // namespace hbmshim::html
