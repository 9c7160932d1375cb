#include "shim/calls/charged.h"

#include <list>

namespace hbmshim::calls {
namespace {

using accounting::Book;
using accounting::Charge;
using runtime::Holding;
using runtime::Holdings;

constexpr auto kDrainPatience = std::chrono::milliseconds(500);
constexpr auto kDrainPoll = std::chrono::microseconds(100);

CUresult charged_address(Runtime& runtime, const CUdeviceptr* address, Book book, std::uint64_t bytes,
                         Native native) {
  Context* context = nullptr;
  if (!runtime.is_metered() || address == nullptr || bytes == 0) return native();
  HBMSHIM_TRY(runtime.contexts().find_current(context));
  accounting::Account& account = context->device().meter()->account;

  // A small block costs a page, or nothing if it fits one that the driver already has.
  const bool in_page = book == Book::kFixed && bytes <= heap::kSmallLimit;
  const bool rounded = book == Book::kFixed && bytes <= context->device().card_bytes();
  const std::uint64_t physical = rounded ? round_up(bytes, heap::kPage) : bytes;
  Charge charge(&account, physical);
  if (!charge) return CUDA_ERROR_OUT_OF_MEMORY;
  HBMSHIM_TRY(native());
  auto holding = in_page ? runtime.holdings().page_of(*address, account, charge)
                         : std::make_shared<Holding>(&account, charge, book, physical);
  runtime.holdings().add({Holdings::Kind::kAddress, *address}, {std::move(holding), context});
  return CUDA_SUCCESS;
}

}  // namespace

CUresult charged_block(Runtime& runtime, const CUdeviceptr* address, std::uint64_t bytes, Native native) {
  return charged_address(runtime, address, Book::kFixed, bytes, native);
}

CUresult charged_managed(Runtime& runtime, const CUdeviceptr* address, std::uint64_t bytes, Native native) {
  return charged_address(runtime, address, Book::kManaged, bytes, native);
}

CUresult release_holdings(Runtime& runtime, Holdings::Entries entries, Native native) {
  // A measurement may fall between the driver's release and the books'.
  std::list<accounting::Freeing> frees;
  for (const auto& [name, entry] : entries) frees.emplace_back(entry.holding->account());
  const CUresult result = native();
  if (result != CUDA_SUCCESS) runtime.holdings().put_back(std::exchange(entries, {}));
  entries.clear();
  return result;
}

CUresult release_holding(Runtime& runtime, const Name& name, Native native) {
  return runtime.holdings().ever_had_any() ? release_holdings(runtime, runtime.holdings().take(name), native)
                                           : native();
}

CUresult keep_or_undo(Device& device, std::uint64_t bytes, FunctionRef<void()> undo) {
  if (relieve_overdraft(device)) return CUDA_SUCCESS;
  undo();
  device.meter()->refresh();
  accounting::last_refusal() = {&device.meter()->account, bytes};
  return CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult keep_or_undo_elastic(Device& device, std::uint64_t bytes, FunctionRef<void()> undo) {
  runtime::Meter& meter = *device.meter();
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
  for (const auto deadline = Clock::now() + kDrainPatience; Clock::now() < deadline; sleep_for(kDrainPoll)) {
    if (driver::cuStreamQuery(stream) == CUDA_ERROR_NOT_READY) continue;
    driver::cuStreamSynchronize(stream);  // only this lets the driver release what the stream has freed
    return;
  }
}

bool relieve_overdraft(Device& device) {
  accounting::Account& account = device.meter()->account;
  const std::uint64_t overdraft = account.allowance().overdraft;
  if (overdraft == 0) return true;
  if (device.pool() != nullptr) device.pool()->give_back(overdraft);
  return account.allowance().overdraft == 0;
}

}  // namespace hbmshim::calls
