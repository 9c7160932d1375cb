// Says in the log what a traced process held when it ran out of memory.
#pragma once

#include "shim/base/log.h"
#include "shim/memory/device_memory.h"

namespace hbmshim::runtime {

// Programs probe for memory, so refusals are logged sparingly. The last one is never lost for that: if it was
// passed over, it is logged at the exit. Both functions call the loader, so no lock of ours may be held.
class RefusalLog {
 public:
  // `device` is null for host memory. `is_raised` says that a framework has given up, and is no probe of its
  // own.
  void note(trace::Recorder& recorder, memory::DeviceMemory* device, const trace::Origin& origin,
            std::uint64_t requested, bool is_raised);
  void at_exit(trace::Recorder& recorder);

 private:
  struct Entry {
    trace::Origin origin;
    std::uint64_t requested = 0;
    std::optional<analysis::CardUse> card;
    std::vector<trace::Holder> holders;
  };

  static void write(trace::Recorder& recorder, const Entry& entry, const std::string& ending);

  log::Sparingly refused_;
  log::Sparingly raised_;
  Ranked<Rank::kTable> mutex_;
  std::optional<Entry> passed_over_;
};

}  // namespace hbmshim::runtime
