#include "tracer/record/unwinder.h"

#include <unwind.h>

#include <algorithm>
#include <cstdint>

// Null if the build has no libunwind.
extern "C" [[gnu::weak, gnu::visibility("hidden")]] int unw_backtrace(void** addresses, int count);

namespace hbmshim::trace {
namespace {

_Unwind_Reason_Code take_frame(_Unwind_Context* context, void* out) {
  auto& room = *static_cast<std::span<void*>*>(out);
  const auto address = _Unwind_GetIP(context);
  if (room.empty() || address == 0) return _URC_END_OF_STACK;
  room.front() = reinterpret_cast<void*>(address);
  room = room.subspan(1);
  return _URC_NO_REASON;
}

// On AArch64, libunwind gives the last byte of each call, and not the instruction that follows it.
std::span<void*> as_return_addresses(std::span<void*> addresses) {
#if defined(__aarch64__)
  for (void*& address : addresses)
    address = reinterpret_cast<void*>((reinterpret_cast<std::uintptr_t>(address) + 3) / 4 * 4);
#endif
  return addresses;
}

}  // namespace

bool Unwinder::is_fast() const { return unw_backtrace != nullptr && trusts_addresses_; }

std::span<void*> Unwinder::unwind(std::span<void*> addresses) const {
  if (is_fast()) {
    const int count = unw_backtrace(addresses.data(), static_cast<int>(addresses.size()));
    return as_return_addresses(addresses.first(std::max(0, count)));
  }
  std::span<void*> room = addresses;
  _Unwind_Backtrace(take_frame, &room);
  return addresses.first(addresses.size() - room.size());
}

}  // namespace hbmshim::trace
