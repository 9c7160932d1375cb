// All of the library's state, from a successful cuInit on.
#pragma once

#include <atomic>
#include <deque>
#include <mutex>

#include "shim/config/settings.h"
#include "shim/pool/growable.h"
#include "shim/quota/charged_allocations.h"
#include "shim/quota/graph_needs.h"
#include "shim/runtime/contexts.h"
#include "shim/runtime/device.h"
#include "shim/runtime/graph_steps.h"
#include "shim/runtime/imports.h"
#include "shim/runtime/managed.h"
#include "shim/runtime/registry.h"
#include "shim/runtime/window.h"
#include "shim/sharing/ipc_server.h"
#include "shim/uvm/monitor.h"
#include "shim/work/captures.h"
#include "tracer/record/recorder.h"

namespace hbmshim::runtime {

// Never destroyed: programs free GPU memory from their exit handlers.
class Runtime {
 public:
  // Null while every call belongs to the driver alone: before cuInit, when disabled, and in a forked child,
  // where the driver refuses all calls and our locks may be held by threads that are not there.
  static Runtime* active() { return active_.load(std::memory_order_acquire); }

  // Reads the settings and makes the driver's cuInit, `call`.
  static CUresult initialise(FunctionRef<CUresult()> call);

  const config::Settings& settings() const { return settings_; }
  std::deque<Device>& devices() { return devices_; }
  Contexts& contexts() { return contexts_; }
  Captures& captures() { return captures_; }
  Managed& managed() { return managed_; }
  Imports& imports() { return imports_; }
  pool::SpillBudget& spill_budget() { return spill_budget_; }
  Registry<pool::Growable>& growables() { return growables_; }
  Registry<Window>& windows() { return windows_; }

  // Null unless allocations or managed-memory counters are recorded.
  trace::Recorder* recorder() const { return recorder_.get(); }
  // Null without --uvm.
  uvm::Monitor* uvm() const { return uvm_.get(); }
  GraphSteps& graph_steps() { return graph_steps_; }

  // Whether the process is in a group. Then every device has a meter.
  bool is_metered() const { return ledger_ != nullptr; }
  const ledger::Ledger& ledger() const { return *ledger_; }
  bool keeps_holdings() const { return is_metered() || recorder_ != nullptr; }
  ChargedAllocations& holdings() { return holdings_; }
  GraphNeeds& graph_needs() { return graph_needs_; }
  bool has_blind_gauge() const { return blind_gauge_.load(std::memory_order_relaxed); }
  void note_blind_gauge() { blind_gauge_ = true; }

  Device* device(CUdevice ordinal) {
    return ordinal >= 0 && static_cast<std::size_t>(ordinal) < devices_.size() ? &devices_[ordinal] : nullptr;
  }

  // Null without a current context.
  Device* current_device() {
    CUdevice ordinal = 0;
    return driver::cuCtxGetDevice(&ordinal) == CUDA_SUCCESS ? device(ordinal) : nullptr;
  }

  pool::Pool* pool_containing(CUdeviceptr address) const {
    for (const Device& device : devices_) {
      pool::Pool* pool = device.pool();
      if (pool != nullptr && pool->contains(address)) return pool;
    }
    if (settings_.spill == 0) return nullptr;
    for (const Device& device : devices_) {
      pool::Pool* pool = device.spill_pool();
      if (pool != nullptr && pool->contains(address)) return pool;
    }
    return nullptr;
  }

  // False while all work runs in one context, so that no copy can cross from one to another.
  bool may_have_several_contexts() const { return several_contexts_.load(std::memory_order_relaxed); }
  void expect_several_contexts() { several_contexts_ = true; }
  // False until SYNC_MEMOPS is set on a block of ours.
  bool may_have_sync_memops() const { return sync_memops_.load(std::memory_order_relaxed); }
  void expect_sync_memops() { sync_memops_ = true; }

  // Null until the first export.
  const sharing::IpcServer* ipc_server() const { return ipc_server_; }
  // Null if it cannot be started.
  const sharing::IpcServer* start_ipc_server(sharing::IpcServer::Lender lender);

 private:
  Runtime(config::Settings settings, int device_count);

  static CUresult activate(config::Settings settings);
  static void at_exit();
  void log_totals() const;

  static inline constinit std::atomic<Runtime*> active_ = nullptr;

  const config::Settings settings_;
  std::unique_ptr<ledger::Ledger> ledger_;
  std::unique_ptr<trace::Recorder> recorder_;
  std::unique_ptr<uvm::Monitor> uvm_;
  std::deque<Device> devices_;
  Contexts contexts_{devices_};
  Captures captures_;
  Managed managed_;
  Imports imports_;
  pool::SpillBudget spill_budget_{settings_.spill};
  Registry<pool::Growable> growables_;
  Registry<Window> windows_;
  ChargedAllocations holdings_;
  GraphNeeds graph_needs_;
  GraphSteps graph_steps_;
  std::atomic<bool> blind_gauge_ = false;
  std::atomic<bool> several_contexts_;
  std::atomic<bool> sync_memops_ = false;
  std::mutex ipc_mutex_;
  std::atomic<const sharing::IpcServer*> ipc_server_ = nullptr;
};

}  // namespace hbmshim::runtime
