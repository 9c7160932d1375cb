#include "shim/api/spill.h"

#include <algorithm>

#include "shim/api/retry.h"
#include "shim/base/log.h"

namespace hbmshim::api {
namespace {

void explain_shortage(const Device& device, std::size_t bytes, const std::string& shortage) {
  static constinit log::Sparingly message;
  if (!message.is_due()) return;
  log::warn("device %d: cannot spill an allocation of %.0f MiB: %s", device.ordinal(), in_mib(bytes),
            shortage.c_str());
}

void announce_first_spill(const Runtime& runtime, const Device& device, std::size_t bytes) {
  static constinit std::atomic<bool> announced = false;
  if (device.spill_pool()->host_bytes() == 0 || announced.exchange(true)) return;
  log::warn(
      "device %d: spilling to host memory, as there is no room for an allocation of %.0f MiB. Work on "
      "spilled memory is many times slower. HBMSHIM_SPILL allows %.0f MiB; hbmshim status shows how much "
      "is used",
      device.ordinal(), in_mib(bytes), in_mib(runtime.settings().spill));
}

CUdeviceptr spill(Runtime& runtime, Context& context, std::size_t bytes) {
  Device& device = context.device();
  pool::SpillPool& spill_pool = *device.spill_pool();
  const bool in_range = bytes <= spill_pool.geometry().card_bytes;
  if (const CUdeviceptr block = in_range ? spill_pool.allocate(bytes, &context) : 0) return block;

  // Asked first, so that a request that cannot fit does not cost the pool its idle chunks.
  spill_pool.give_back(pool::Pool::kEverything);
  pool::Pool* pool = device.pool();
  const std::uint64_t on_card = spill_pool.room(pool != nullptr ? pool->usage().idle : 0);
  std::string shortage = spill_pool.shortage(saturating_sub(bytes, on_card));
  if (shortage.empty() && in_range) {
    if (pool != nullptr) {
      pool->hold_off();
      pool->give_back(pool::Pool::kEverything);
    }
    if (const CUdeviceptr block = spill_pool.map_and_allocate(bytes, &context)) {
      announce_first_spill(runtime, device, bytes);
      return block;
    }
    spill_pool.give_back(pool::Pool::kEverything);
    shortage = spill_pool.shortage(saturating_sub(bytes, spill_pool.room()));
  }
  explain_shortage(device, bytes, shortage.empty() ? "the driver has no more host memory to give" : shortage);
  return 0;
}

}  // namespace

CUresult with_spill(Runtime& runtime, Context& context, std::size_t bytes, CUdeviceptr& spilled,
                    FunctionRef<CUresult(bool keep_reserve)> attempt) {
  Device& device = context.device();
  if (device.open_spill_pool() == nullptr || !context.can_use_pool())
    return retry_on_oom(runtime, {&device, bytes}, [&] { return attempt(false); });

  const auto on_card = [&] { return attempt(true); };
  const CUresult result = on_card();
  if (result != CUDA_ERROR_OUT_OF_MEMORY) return result;
  return retry_with_room(runtime, {&device, bytes, runtime.settings().spill}, on_card, [&] {
    spilled = spill(runtime, context, bytes);
    return spilled != 0 ? CUDA_SUCCESS : attempt(false);
  });
}

CUresult check_reserve(Device& device, std::uint64_t bytes) {
  std::size_t free = 0;
  std::size_t total = 0;
  if (driver::cuMemGetInfo_v2(&free, &total) != CUDA_SUCCESS) return CUDA_SUCCESS;  // let the call say why
  const auto allowance = device.allowance();
  const std::uint64_t reserve = pool::spill_reserve(device.card_bytes(), allowance.limit);
  const bool by_limit =
      allowance.limit != ledger::kNoLimit && bytes > saturating_sub(allowance.room, reserve);
  if (by_limit) quota::last_refusal() = {device.account(), bytes};
  return by_limit || bytes > saturating_sub(free, reserve) ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_SUCCESS;
}

void note_spill(Runtime& runtime, trace::Allocation& allocation) {
  const Device* device = runtime.device(allocation.device);
  pool::SpillPool* pool = device != nullptr ? device->spill_pool() : nullptr;
  if (pool == nullptr || !pool->contains(allocation.address)) return;
  allocation.route = trace::Route::kSpill;
  allocation.taken = heap::rounded_size(allocation.requested);
  allocation.spilled = pool->host_bytes_in(allocation.address, allocation.taken);
}

}  // namespace hbmshim::api
