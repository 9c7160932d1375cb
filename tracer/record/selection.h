// Chooses the records that a trace keeps of its oldest part.
#pragma once

#include <array>
#include <map>
#include <unordered_map>

#include "tracer/format/decoding.h"
#include "tracer/format/tensors.h"
#include "tracer/format/thinned.h"

namespace hbmshim::trace {

// A block, a tensor, a chunk, a range, a sample and a mark each hold from one record to a later one. They are
// kept if they hold at one of a few moments: the peaks, the last refusal and the end of the part. So a reader
// finds those moments as they were, and less in use at any other time. Everything here throws TraceError.
class Selection {
 public:
  // False for a record that is always kept.
  static bool may_drop(std::uint8_t tag);

  void see(const RawRecord& record, std::uint64_t position);

  struct Result {
    std::vector<std::uint64_t> kept;  // positions, in order
    std::vector<DroppedBlocks> dropped;
  };
  Result finish() &&;

 private:
  struct Life {
    std::uint64_t first = 0;
    std::vector<std::uint64_t> later;

    // Only of an allocation.
    DroppedBlocks* sum = nullptr;
    Amount DroppedBlocks::*also = nullptr;
    Amount amount;  // of a tensor too
    std::uint64_t time_ns = 0;
  };

  struct Moment {
    std::uint64_t position = 0;
    std::map<std::uint64_t, Life> ended;  // those that held then, by their first record

    void move_to(std::uint64_t now);
  };

  // Allocations, or tensors.
  struct Numbered {
    std::uint64_t count = 0;
    std::unordered_map<std::uint64_t, Life> live;

    Life& by_age(std::uint64_t age);
  };

  struct Level {
    std::uint64_t bytes = 0;
    std::uint64_t peak = 0;

    // Returns whether that is a new peak.
    bool rise(std::uint64_t by);
  };

  enum : std::uint8_t { kPeak, kAfterPeak, kHostPeak, kTensorPeak, kRefusal, kRaised, kMomentCount };

  void allocate(const Allocation& allocation, std::uint64_t time_ns);
  void free(const Free& free, std::uint64_t time_ns);
  void change(const Chunk& chunk);
  void mark(const Mark& mark);
  DroppedBlocks& sum_for(const Origin& origin, Route route, std::int32_t device);
  // With the record at hand as its last.
  void end(Life& life);
  // For a life that the record at hand ends by beginning the next.
  void replace(Life& life);

  std::uint64_t position_ = 0;
  std::array<Moment, kMomentCount> moments_;
  bool at_peak_ = false;
  Level on_devices_;
  Level on_host_;
  Level in_tensors_;

  Numbered blocks_;
  Numbered tensors_;
  std::map<std::int32_t, std::uint64_t> chunk_bytes_;
  std::map<std::pair<std::int32_t, std::uint64_t>, Life> chunks_;
  std::map<std::int32_t, Life> samples_;
  std::map<Id, std::vector<Life>> ranges_;
  Life mark_;
  std::map<std::tuple<Id, Id, Route, std::int32_t>, DroppedBlocks> sums_;  // of all blocks that have ended
};

}  // namespace hbmshim::trace
