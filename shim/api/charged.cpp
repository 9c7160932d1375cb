#include "shim/api/charged.h"

#include <list>

namespace hbmshim::api {
namespace {

using quota::Category;
using quota::Charge;
using runtime::ChargedAllocation;
using runtime::ChargedAllocations;

constexpr auto kDrainTimeout = std::chrono::milliseconds(500);
constexpr auto kDrainPoll = std::chrono::microseconds(100);

CUresult charged_address(Runtime& runtime, const CUdeviceptr* address, Category book, std::uint64_t bytes,
                         DriverCall call) {
  Context* context = nullptr;
  if (!runtime.is_metered() || address == nullptr || bytes == 0) return call();
  HBMSHIM_TRY(runtime.contexts().find_current(context));
  quota::Account& account = context->device().meter()->account;

  // A small block costs a page, or nothing if it fits one that the driver already has.
  const bool in_page = book == Category::kFixed && bytes <= heap::kSmallLimit;
  const bool rounded = book == Category::kFixed && bytes <= context->device().card_bytes();
  const std::uint64_t physical = rounded ? round_up(bytes, heap::kPage) : bytes;
  Charge charge(&account, physical);
  if (!charge) return CUDA_ERROR_OUT_OF_MEMORY;
  HBMSHIM_TRY(call());
  auto holding = in_page ? runtime.holdings().page_of(*address, account, charge)
                         : std::make_shared<ChargedAllocation>(&account, charge, book, physical);
  runtime.holdings().add({ChargedAllocations::Kind::kAddress, *address}, {std::move(holding), context});
  return CUDA_SUCCESS;
}

}  // namespace

CUresult charged_block(Runtime& runtime, const CUdeviceptr* address, std::uint64_t bytes, DriverCall call) {
  return charged_address(runtime, address, Category::kFixed, bytes, call);
}

CUresult charged_managed(Runtime& runtime, const CUdeviceptr* address, std::uint64_t bytes, DriverCall call) {
  return charged_address(runtime, address, Category::kManaged, bytes, call);
}

CUresult release_holdings(Runtime& runtime, ChargedAllocations::Entries entries, DriverCall call) {
  // A measurement may fall between the driver's release and the books'.
  std::list<quota::Freeing> frees;
  for (const auto& [name, entry] : entries) frees.emplace_back(entry.holding->account());
  const CUresult result = call();
  if (result != CUDA_SUCCESS) runtime.holdings().put_back(std::exchange(entries, {}));
  entries.clear();
  return result;
}

CUresult release_holding(Runtime& runtime, const Name& name, DriverCall call) {
  return runtime.holdings().ever_had_any() ? release_holdings(runtime, runtime.holdings().take(name), call)
                                           : call();
}

CUresult keep_or_undo(Device& device, std::uint64_t bytes, FunctionRef<void()> undo) {
  if (relieve_overdraft(device)) return CUDA_SUCCESS;
  undo();
  device.meter()->refresh();
  quota::last_refusal() = {&device.meter()->account, bytes};
  return CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult keep_or_undo_elastic(Device& device, std::uint64_t bytes, FunctionRef<void()> undo) {
  runtime::DeviceQuota& meter = *device.meter();
  std::uint64_t undos = meter.elastic.undos();
  meter.refresh();
  const CUresult result = keep_or_undo(device, bytes, [&] {
    meter.elastic.note_undo();
    ++undos;
    undo();
  });
  if (device.allowance().overdraft == 0) meter.elastic.settle(undos);
  return result;
}

CUresult check_undos(Device& device, std::uint64_t bytes) {
  return bytes > 0 && device.meter()->elastic.has_unsettled_undo()
             ? keep_or_undo_elastic(device, bytes, [] {})
             : CUDA_SUCCESS;
}

void drain_briefly(CUstream stream) {
  for (const auto deadline = Clock::now() + kDrainTimeout; Clock::now() < deadline; sleep_for(kDrainPoll)) {
    if (driver::cuStreamQuery(stream) == CUDA_ERROR_NOT_READY) continue;
    driver::cuStreamSynchronize(stream);  // only this lets the driver release what the stream has freed
    return;
  }
}

bool relieve_overdraft(Device& device) {
  quota::Account& account = device.meter()->account;
  const std::uint64_t overdraft = account.allowance().overdraft;
  if (overdraft == 0) return true;
  if (device.pool() != nullptr) device.pool()->give_back(overdraft);
  return account.allowance().overdraft == 0;
}

}  // namespace hbmshim::api
