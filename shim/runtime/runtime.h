// Builds and holds the library's parts, from a successful cuInit on.
#pragma once

#include "shim/driver/api.h"
#include "shim/driver/stacks.h"
#include "shim/memory/device_memory.h"
#include "shim/memory/imports.h"
#include "shim/quota/charged_handles.h"
#include "shim/runtime/graph_steps.h"
#include "shim/runtime/refusal_log.h"
#include "shim/sharing/ipc_server.h"
#include "shim/streams/directory.h"
#include "shim/swap/swapper.h"
#include "shim/uvm/monitor.h"

namespace hbmshim::runtime {

// Never destroyed: programs free GPU memory from their exit handlers. Only shim/api and the hooks know of it.
class Runtime {
 public:
  // Null while every call belongs to the driver alone: before cuInit, when disabled, and in a forked child,
  // where the driver refuses all calls and our locks may be held by threads that are not there.
  static Runtime* active() { return active_.load(std::memory_order_acquire); }

  // Reads the settings and makes the driver's cuInit, `call`.
  static CUresult initialise(FunctionRef<CUresult()> call);

  const config::Settings& settings() const { return settings_; }
  work::Contexts& contexts() { return contexts_; }
  work::Captures& captures() { return captures_; }
  streams::Directory& stream_caches() { return stream_caches_; }
  memory::AddressMap& addresses() { return addresses_; }
  memory::Imports& imports() { return imports_; }
  quota::ChargedHandles& handles() { return handles_; }
  memory::Physicals& physicals() { return physicals_; }
  // Null on a machine without devices.
  swap::Swapper* swapper() const { return swapper_.get(); }
  driver::SmallStacks& small_stacks() { return small_stacks_; }

  // Null unless allocations or managed-memory counters are recorded.
  trace::Recorder* recorder() const { return recorder_.get(); }
  // The same, but null without HBMSHIM_TRACE too.
  trace::Recorder* tracer() const { return settings_.trace.empty() ? nullptr : recorder(); }
  RefusalLog& refusal_log() { return refusal_log_; }
  // Null without --uvm.
  uvm::Monitor* uvm() const { return uvm_.get(); }
  GraphSteps& graph_steps() { return graph_steps_; }

  // Without a group no DeviceQuota does anything, so a call need not find out which device it is for.
  bool has_group() const { return ledger_ != nullptr; }
  // Only with a group.
  ledger::GroupReport group_report() const { return ledger_->report(); }
  bool has_group_or_trace() const { return has_group() || recorder_ != nullptr; }
  // Whether DeviceQuota::is_estimated holds on any device.
  bool estimates_overhead() const { return estimates_overhead_.load(std::memory_order_relaxed); }

  std::span<const std::unique_ptr<memory::DeviceMemory>> devices() const { return devices_; }
  memory::DeviceMemory& device_of(const work::Context& context) const { return *devices_[context.device()]; }
  // Null for a bad ordinal, and without a current context.
  memory::DeviceMemory* device(CUdevice ordinal) const {
    return static_cast<std::size_t>(ordinal) < devices_.size() ? devices_[ordinal].get() : nullptr;
  }
  memory::DeviceMemory* current_device() const {
    CUdevice ordinal = 0;
    return driver::cuCtxGetDevice(&ordinal) == CUDA_SUCCESS ? device(ordinal) : nullptr;
  }

  // A context is registered when it is first used, since cudart has ways to make one that pass no hook. That
  // takes a page of the card. These three leave `context` alone if they fail.
  [[gnu::always_inline]] Status find_context(CUcontext handle, work::Context*& context) {
    work::Context* known = contexts_.find(handle);
    if (known == nullptr) [[unlikely]]
      return register_context(handle, context);
    context = known;
    return CUDA_SUCCESS;
  }
  // Inlined, as every cudaMalloc calls it, and a Status is too large to be returned in registers.
  [[gnu::always_inline]] Status find_current_context(work::Context*& context) {
    CUcontext handle = nullptr;
    HBMSHIM_TRY(driver::cuCtxGetCurrent(&handle));
    return find_context(handle, context);
  }
  Status find_context_of(CUstream stream, work::Context*& context) {
    CUcontext handle = nullptr;
    HBMSHIM_TRY(driver::cuStreamGetCtx(stream, &handle));
    return find_context(handle, context);
  }
  // Null if the thread has none, or none that works.
  [[gnu::always_inline]] work::Context* current_context() {
    work::Context* context = nullptr;
    find_current_context(context);
    return context;
  }
  // Frees all that belonged to it. No work of it is left, so nothing needs waiting for.
  void context_ended(const work::Context& ended);

  // False while all work runs in one context, so that no copy can cross from one to another.
  bool may_have_several_contexts() const { return several_contexts_.load(std::memory_order_relaxed); }
  void expect_several_contexts() { several_contexts_ = true; }
  // False until CU_POINTER_ATTRIBUTE_SYNC_MEMOPS is set on a block of ours.
  bool may_have_sync_memops() const { return sync_memops_.load(std::memory_order_relaxed); }
  void expect_sync_memops() { sync_memops_ = true; }

  // Null until the first cuIpcGetMemHandle.
  const sharing::IpcServer* ipc_server() const { return ipc_server_; }
  // Null if it cannot be started.
  const sharing::IpcServer* start_ipc_server(sharing::IpcServer::Exporter exporter);

 private:
  Runtime(config::Settings settings, std::span<const driver::Card> cards,
          std::unique_ptr<ledger::Ledger> ledger);

  static CUresult activate(config::Settings settings, std::span<const driver::Card> cards,
                           int driver_version);
  static void at_exit();
  void log_totals() const;
  Status register_context(CUcontext handle, work::Context*& context);

  static inline constinit std::atomic<Runtime*> active_ = nullptr;

  const config::Settings settings_;
  const std::unique_ptr<ledger::Ledger> ledger_;
  const std::unique_ptr<trace::Recorder> recorder_;
  RefusalLog refusal_log_;
  std::unique_ptr<uvm::Monitor> uvm_;
  work::Contexts contexts_;
  work::Captures captures_;
  streams::Directory stream_caches_;
  memory::AddressMap addresses_;
  memory::Imports imports_{addresses_};
  quota::ChargedHandles handles_;
  memory::Physicals physicals_;
  meeting::Standing standing_{settings_};
  Turnstile<1> keepers_;
  pool::SpillBudget spill_budget_{settings_.spill};
  std::vector<std::unique_ptr<memory::DeviceMemory>> devices_;
  std::unique_ptr<swap::Swapper> swapper_;
  GraphSteps graph_steps_;
  std::atomic<bool> estimates_overhead_ = false;
  std::atomic<bool> several_contexts_;
  std::atomic<bool> sync_memops_ = false;
  Ranked<Rank::kOpening> ipc_mutex_;
  std::atomic<const sharing::IpcServer*> ipc_server_ = nullptr;
  driver::SmallStacks small_stacks_;
};

}  // namespace hbmshim::runtime
