#include "shim/runtime/runtime.h"

#include <pthread.h>
#include <unwind.h>

#include <cinttypes>
#include <cstdlib>

#include "shim/base/inside_hook.h"
#include "shim/base/loaded_objects.h"
#include "shim/base/log.h"
#include "shim/config/printable.h"
#include "shim/driver/gate.h"
#include "shim/quota/group_quota.h"
#include "shim/quota/membership.h"
#include "shim/runtime/recording.h"
#include "text/size.h"

namespace hbmshim::runtime {
namespace {

constexpr int kFirstDriverWithContextEvents = 12050;

// Nothing if a setting cannot be read; the reason has then been printed.
std::optional<config::Settings> read_settings() {
  config::Loaded loaded = config::load();
  for (const std::string& error : loaded.errors) log::refuse(error);
  if (!loaded.errors.empty()) return std::nullopt;

  const config::Settings& settings = loaded.settings;
  if (settings.disable) return settings;
  if (const int error = log::open(settings.log, settings.log_file, settings.logs_to_stdout); error != 0) {
    log::warn("cannot write the log to %s: %s", config::in_quotes(settings.log_file).c_str(),
              log::error_text(error).c_str());
  }
  for (const std::string& warning : loaded.warnings) log::warn("%s", warning.c_str());
  return std::move(loaded.settings);
}

// A thread that is cancelled inside the driver is unwound by the system's libgcc. Our frames' clean-ups run
// on the copy that is linked in, which aborts unless it has itself begun to unwind before.
void prepare_for_cancellation() {
  _Unwind_Backtrace([](_Unwind_Context* /*frame*/, void* /*data*/) { return _URC_NORMAL_STOP; }, nullptr);
}

void record_exit_status(int status, void* /*argument*/) {
  Runtime* runtime = Runtime::active();
  if (runtime == nullptr || InsideHook::holds()) return;
  const Uncancellable inside;
  runtime->recorder()->write(trace::Exit{status});
}

}  // namespace

CUresult Runtime::initialise(FunctionRef<CUresult()> call) {
  static const auto& settings = *new std::optional<config::Settings>(read_settings());
  if (!settings) return CUDA_ERROR_INVALID_VALUE;
  HBMSHIM_TRY(call());
  // Asked anew by each cuInit until one has activated the library, so that the program can try again.
  std::vector<driver::Card> cards;
  int driver_version = 0;
  if (!settings->disable && active() == nullptr && driver::missing_function() == nullptr) {
    HBMSHIM_TRY(driver::list_cards(cards));
    HBMSHIM_TRY(driver::cuDriverGetVersion(&driver_version));
  }
  static const CUresult kActivated = activate(*settings, cards, driver_version);
  Runtime* runtime = active();
  if (runtime != nullptr && runtime->recorder_ != nullptr)
    open_libraries(*runtime->recorder_, runtime->settings_);
  if (runtime != nullptr && runtime->uvm_ != nullptr) runtime->uvm_->start();
  return kActivated;
}

const sharing::IpcServer* Runtime::start_ipc_server(sharing::IpcServer::Exporter exporter) {
  if (ipc_server_ != nullptr) return ipc_server_;
  const std::lock_guard lock(ipc_mutex_);
  if (ipc_server_ == nullptr) ipc_server_ = sharing::IpcServer::start(std::move(exporter));
  return ipc_server_;
}

Runtime::Runtime(config::Settings settings, std::span<const driver::Card> cards,
                 std::unique_ptr<ledger::Ledger> ledger)
    : settings_(std::move(settings)),
      ledger_(std::move(ledger)),
      recorder_(start_recording(settings_, cards)),
      addresses_(2 * cards.size()),
      several_contexts_(cards.size() > 1) {
  if (settings_.uvm)
    uvm_ = std::make_unique<uvm::Monitor>(settings_, *recorder_, ledger_.get(), cards.size());
  std::vector<memory::DeviceMemory*> all;
  for (const driver::Card& card : cards) {
    auto quota = has_group() ? std::make_unique<quota::GroupQuota>(*ledger_, card)
                             : std::make_unique<quota::DeviceQuota>();
    devices_.push_back(std::make_unique<memory::DeviceMemory>(
        card, std::move(quota),
        memory::DeviceMemory::Shared{settings_, contexts_, captures_, addresses_, physicals_, spill_budget_,
                                     standing_, keepers_, [this] { swapper_->wake(); }, recorder_.get()}));
    all.push_back(devices_.back().get());
  }
  if (!all.empty()) swapper_ = std::make_unique<swap::Swapper>(std::move(all));
  if (!has_group()) return;
  // Whoever finds this process's charge in the new ledger must also be able to ask for its idle memory.
  ledger_->before_remaking([this] {
    for (const auto& device : devices_) device->presence().keep_seat();
  });
}

CUresult Runtime::activate(config::Settings settings, std::span<const driver::Card> cards,
                           int driver_version) {
  if (settings.disable) return CUDA_SUCCESS;
  // Without a limit the program can run as if the library were not there. With one, it must not.
  const CUresult if_inactive =
      settings.group.empty() || settings.group_is_optional ? CUDA_SUCCESS : CUDA_ERROR_NOT_SUPPORTED;
  if (const char* missing = driver::missing_function()) {
    log::warn("this driver is too old for hbmshim: it lacks %s", missing);
    return if_inactive;
  }
  const bool has_context_events =
      driver_version >= kFirstDriverWithContextEvents && driver::cuCtxRecordEvent.found();
  if (settings.free == config::FreeMode::kOrdered && !has_context_events) {
    log::warn("HBMSHIM_FREE=ordered needs a driver for CUDA 12.5 or newer; using sync");
    settings.free = config::FreeMode::kSync;
  }
  if (!has_context_events || settings.pool.kind == config::PoolSetting::Kind::kOff)
    settings.async = config::AsyncMode::kDriver;

  prepare_for_cancellation();
  if (!make_fork_wait_for_walks()) return if_inactive;
  std::unique_ptr<ledger::Ledger> ledger;
  if (!quota::join_group(settings, cards, ledger)) return CUDA_ERROR_INVALID_VALUE;
  static Runtime* const runtime = new Runtime(std::move(settings), cards, std::move(ledger));
  const auto in_child = [] {
    active_ = nullptr;
    driver::Gate::reset();
    trace::TraceFile::close_inherited();
  };
  if (pthread_atfork(nullptr, nullptr, in_child) != 0 || std::atexit(at_exit) != 0) return if_inactive;
  if (runtime->tracer() != nullptr) on_exit(record_exit_status, nullptr);
  active_.store(runtime, std::memory_order_release);
  return CUDA_SUCCESS;
}

void Runtime::at_exit() {
  // The driver is about to shut down. Frees must ask it from now on, or they would miss its error.
  driver::Submissions::note_unseen();
  Runtime* runtime = active();
  if (runtime == nullptr || InsideHook::holds()) return;
  const Uncancellable inside;
  if (runtime->settings_.log <= config::LogLevel::kInfo) runtime->log_totals();
  if (runtime->recorder_ == nullptr) return;
  for (const auto& device : runtime->devices_) device->record_sample();
  runtime->recorder_->journal().note_exit();
  try {
    runtime->refusal_log_.at_exit(*runtime->recorder_);
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the trace has it too
  }
}

void Runtime::log_totals() const {
  for (const auto& device : devices_) {
    if (device->pool() == nullptr) continue;
    if (const pool::SplitFigures made = device->mover().totals(); made.splits > 0) {
      log::info("device %d: made %" PRIu64
                " splits, which moved %s and gave back %s, in pauses of %.1f ms in all",
                device->ordinal(), made.splits, size_text(made.moved).c_str(), size_text(made.freed).c_str(),
                std::chrono::duration<double, std::milli>(made.pause).count());
    }
    const pool::Totals totals = device->pool()->totals();
    log::info("device %d: served %" PRIu64
              " allocations from the pool; at most %s were in use and %s mapped; %s were "
              "remapped and %s given back",
              device->ordinal(), totals.usage.allocations, size_text(totals.usage.peak_live).c_str(),
              size_text(totals.usage.peak_mapped).c_str(), size_text(totals.remapped).c_str(),
              size_text(totals.given_back).c_str());
  }
}

}  // namespace hbmshim::runtime
