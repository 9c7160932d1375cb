// Following an analysis event by event. Processes are replayed one after another, in the order of
// Analysis::processes.
#pragma once

#include <cstdint>
#include <functional>
#include <map>

#include "tracer/format/decoding.h"
#include "tracer/format/records.h"
#include "tracer/read/summary.h"

namespace hbmshim::analysis {

// An allocation that is alive, or a tensor.
struct Block {
  std::uint64_t id = 0;  // from 1, within its process
  std::uint64_t time_ns = 0;
  std::uint64_t address = 0;
  std::uint64_t requested = 0;
  std::uint64_t taken = 0;
  std::uint64_t spilled = 0;
  std::uint32_t usage = 0;  // index into ProcessSummary::usages, which has its stack, route and device; for a
                            // tensor, into TensorSummary::usages
  trace::Id thread = 0;
  bool is_pooled = false;

  [[nodiscard]] Amount amount() const {
    return {1, requested, taken, spilled, is_pooled ? taken - spilled : 0};
  }
};

struct DeviceState {
  std::uint64_t live_bytes = 0;  // as requested, on every route
  trace::PoolOpened pool;        // chunk_bytes is 0 while there is none
  std::uint64_t pool_on_card = 0;
  trace::Sample sample;  // the latest
  ByKind tensors;
};

// The state of one process just after the event at hand. References into it last until the next event.
class Replay {
 public:
  [[nodiscard]] virtual std::uint64_t time_ns() const = 0;
  [[nodiscard]] virtual std::size_t process_index() const = 0;
  // So far. What is marked "set at the end" is there in Observer::ended.
  [[nodiscard]] virtual const ProcessSummary& summary() const = 0;
  [[nodiscard]] virtual const Stacks& stacks() const = 0;
  [[nodiscard]] virtual std::uint64_t live_bytes() const = 0;  // on all devices, as requested
  [[nodiscard]] virtual const std::map<std::int32_t, DeviceState>& devices() const = 0;
  // Oldest first. Takes time in proportion to their number.
  virtual void for_each_block(const std::function<void(const Block&)>& visit) const = 0;
  // Throws TraceError for ids that the trace has not defined.
  virtual StackId stack_of(const trace::Origin& origin) = 0;

  [[nodiscard]] const Usage& usage_of(const Block& block) const { return summary().usages[block.usage]; }

 protected:
  ~Replay() = default;
};

// An observer may throw TraceError, which ends the trace at the record at hand.
class Observer {
 public:
  virtual ~Observer() = default;

  virtual void began(Replay&) {}
  virtual void allocated(Replay&, const Block&) {}
  virtual void freed(Replay&, const Block&, const trace::Free&) {}
  virtual void refused(Replay&, const trace::Refusal&, StackId) {}
  virtual void tensor_allocated(Replay&, const Block&) {}
  virtual void tensor_freed(Replay&, const Block&) {}
  // The tensor has moved to the usage that it has now, from another.
  virtual void relabelled(Replay&, const Block&, std::uint32_t /*usage_before*/) {}
  // Every record that is none of those, whether the analysis knows its tag or not: chunks, samples,
  // marks, and so on. decode<Record>() gives its fields.
  virtual void other(Replay&, const trace::RawRecord&) {}
  virtual void ended(Replay&) {}
};

}  // namespace hbmshim::analysis
