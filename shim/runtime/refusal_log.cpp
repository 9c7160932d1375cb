#include "shim/runtime/refusal_log.h"

#include <cinttypes>

#include "shim/config/printable.h"
#include "text/size.h"
#include "tracer/holdings/card_table.h"

namespace hbmshim::runtime {

void RefusalLog::note(trace::Recorder& recorder, memory::DeviceMemory* device, const trace::Origin& origin,
                      std::uint64_t requested, bool is_raised) {
  constexpr std::size_t kLargestHolders = 5;
  Entry entry{origin, requested};
  if (device != nullptr) {
    entry.card = recorder.card_use(device->trace().latest(),
                                   device->pool() != nullptr ? device->pool()->usage().mapped : 0);
  }
  const bool is_due = (is_raised ? raised_ : refused_).is_due();
  // That walks every block, which a program that probes in a loop should not have to wait for.
  if (is_due || is_raised)
    entry.holders =
        recorder.largest_holders(device != nullptr ? device->ordinal() : trace::kHost, kLargestHolders);
  {
    const std::lock_guard lock(mutex_);
    passed_over_ = is_due ? std::nullopt : std::optional(entry);
  }
  if (is_due) {
    write(recorder, entry,
          entry.holders.empty() ? "this process holds nothing there"
                                : "the largest holders in this process are:");
  }
}

void RefusalLog::at_exit(trace::Recorder& recorder) {
  std::optional<Entry> entry;
  {
    const std::lock_guard lock(mutex_);
    entry.swap(passed_over_);
  }
  if (entry) write(recorder, *entry, "that was the last refusal before this exit");
}

void RefusalLog::write(trace::Recorder& recorder, const Entry& entry, const std::string& ending) {
  const std::string place = entry.card ? "device " + std::to_string(entry.card->device) : "host";
  log::warn("%s: out of memory for %s in %s; %s", place.c_str(), size_text(entry.requested).c_str(),
            config::printable(recorder.describe(entry.origin)).c_str(), ending.c_str());
  for (const trace::Holder& holder : entry.holders) {
    log::warn("  %s in %" PRIu64 " %s from %s", size_text(holder.bytes).c_str(), holder.allocations,
              holder.allocations == 1 ? "allocation" : "allocations", config::printable(holder.site).c_str());
  }
  if (!entry.card) return;
  for (const std::string& line : card_lines(*entry.card)) log::warn("%s", line.c_str());
}

}  // namespace hbmshim::runtime
