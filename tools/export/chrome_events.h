// Writes events in the Trace Event Format, which Perfetto and chrome://tracing read.
#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "tools/export/json_writer.h"
#include "tools/export/sink.h"
#include "tracer/read/summary.h"

namespace hbmshim::exports {

// Processes are given by their index in the analysis, and times as in their own trace.
class ChromeEvents {
 public:
  explicit ChromeEvents(Sink sink);

  // In order, each before its events.
  void add_process(const trace::Process& process);
  void name_process(std::size_t process, const analysis::ProcessSummary& summary);

  void counter(std::size_t process, std::uint64_t time_ns, std::string_view name, std::uint64_t value);
  // Any other event. The caller adds its fields, and then calls end().
  JsonWriter& begin(std::string_view phase, std::size_t process, std::uint64_t time_ns,
                    std::string_view name);
  void end();
  // For the two ends of a slice that may overlap others. Those of one name share a track.
  JsonWriter& begin_slice_edge(std::string_view phase, std::size_t process, std::uint64_t time_ns,
                               std::string_view name, std::string_view category, std::uint64_t id);

  void note_left_out(std::uint64_t count, std::string_view what);
  // Returns what was left out, as a phrase; empty if nothing was.
  std::string finish();

 private:
  struct Placement {
    std::uint64_t pid = 0;
    std::uint64_t start_ns = 0;
  };

  void name(std::size_t process, std::string_view what, std::uint64_t tid, std::string_view text);

  Sink sink_;
  JsonWriter json_;
  std::uint64_t origin_unix_ns_ = 0;
  std::vector<Placement> processes_;
  std::set<std::uint64_t> pids_;
  std::string left_out_;
};

// The thread's track. A made-up thread, as NVTX's ranges have, gets a number that no real one has.
std::uint64_t tid_of(const analysis::ProcessSummary& process, trace::Id thread);
// "GPU 0" or "pinned host".
std::string device_name(std::int32_t device);
std::string address_text(std::uint64_t address);

}  // namespace hbmshim::exports
