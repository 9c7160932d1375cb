// `--uvm`: collects the migrations and faults of managed memory while the process runs.
#pragma once

#include <mutex>
#include <vector>

#include "shim/config/settings.h"
#include "shim/ledger/ledger.h"
#include "shim/uvm/event_router.h"
#include "shim/uvm/gaps.h"

namespace hbmshim::uvm {

// Never destroyed.
class Monitor {
 public:
  // `ledger` may be null.
  Monitor(const config::Settings& settings, trace::Recorder& recorder, ledger::Ledger* ledger,
          int device_count);

  // Only the first call does anything. CUPTI may call hooks, cuInit's too, so no lock may be held.
  void start();
  // The same. Exit handlers run last in, first out, and ours must run before those that come with a context.
  void context_registered();

  EventRouter& router() { return router_; }
  void note(const trace::Allocation& allocation, const void* owner);
  // These two call the driver.
  void note(trace::Hint hint);
  void note_symbol(const char* name, std::uint64_t address, std::uint64_t bytes);

 private:
  enum class State : std::uint8_t { kFresh, kStarting, kCounting, kOver };

  void keep_flushing();
  void keep_collecting();
  void finish();
  // False once nothing more will come. A record that is more than `timeout_ns` late is taken to be lost.
  bool collect(std::uint64_t timeout_ns);
  void count(const trace::PageEvent& event);
  void publish(bool is_counting);
  [[nodiscard]] EventRouter::Stranger identify(std::uint64_t address) const;

  const std::string cupti_file_;
  trace::Recorder& recorder_;
  ledger::Ledger* const ledger_;
  const bool reaches_system_memory_;
  EventRouter router_;
  std::atomic<State> state_ = State::kFresh;
  std::atomic<bool> has_met_context_ = false;
  std::atomic<bool> has_finished_ = false;
  std::atomic<bool> had_events_ = false;  // in the latest batch

  std::mutex collecting_;     // guards the rest; comes before the router's lock
  std::optional<Gaps> gaps_;  // if the GPU's faults are counted
  std::vector<ledger::Paging> cards_;
  std::size_t last_card_ = 0;
};

}  // namespace hbmshim::uvm
