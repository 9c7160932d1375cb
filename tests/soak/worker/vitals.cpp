#include "tests/soak/worker/vitals.h"

#include <malloc.h>

#include <fstream>

#include "tests/preload/support/c_api.h"

// A release build links against a glibc that lacks it, and the soak runs on one that has it.
#pragma weak mallinfo2

namespace hbmshim::test::soak {
namespace {

uint64_t status_field(const std::string& name) {
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with(name + ":")) return std::stoull(line.substr(name.size() + 1));
  }
  return 0;
}

// Some sandboxes have no RssAnon in the status file.
void add_mappings(Figures& figures) {
  std::ifstream mappings("/proc/self/smaps");
  for (std::string line; std::getline(mappings, line);) {
    if (!line.starts_with("Anonymous:")) continue;
    figures["resident"] += std::stoull(line.substr(line.find(':') + 1)) * kKiB;
    ++figures["host_mappings"];
  }
}

void add_library(Figures& figures) {
  const hbmshim_stats stats = stats_of();
  figures.insert({{"pool_live", stats.live_bytes},
                  {"pool_mapped", stats.mapped_bytes},
                  {"growable", stats.growable_bytes},
                  {"windows", stats.window_bytes},
                  {"spilled", stats.spilled_bytes}});
}

void add_simulator(Figures& figures) {
  const CudasimLive live = cudasim_live();
  figures.insert({{"on_card", cudasim_process_bytes(0)},
                  {"handles", live.handles},
                  {"mappings", live.mappings},
                  {"reservations", live.reservations},
                  {"streams", live.streams},
                  {"events", live.events},
                  {"driver_blocks", live.native_blocks}});
}

}  // namespace

Figures vitals() {
  malloc_trim(0);
  const struct mallinfo2 heap = mallinfo2();
  Figures figures = {{"heap", heap.uordblks + heap.hblkhd},
                     {"descriptors", descriptors().size()},
                     {"threads", status_field("Threads")}};
  add_mappings(figures);
  // At a rest it has been trimmed, so this is what launches have kept that ran out of memory.
  cuuint64_t graph_memory = 0;
  cuDeviceGetGraphMemAttribute(0, CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT, &graph_memory);
  figures["graph_memory"] = graph_memory;
  if (hbmshim_api_version() != 0) add_library(figures);
  if (on_simulator()) add_simulator(figures);
  return figures;
}

}  // namespace hbmshim::test::soak
