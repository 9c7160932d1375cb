#include "hooks/thunks.h"

#include <array>
#include <atomic>
#include <cstdio>

#include "hooks/thunk_count.h"
#include "shim/driver/gate.h"

// NOLINTNEXTLINE(modernize-avoid-c-arrays): defined in trampolines.S
extern "C" [[gnu::visibility("hidden")]] char hbmshim_thunks[HBMSHIM_THUNK_COUNT][HBMSHIM_THUNK_BYTES];

namespace hbmshim::hooks {
namespace {

struct Thunk {
  std::atomic<void*> function = nullptr;
  std::atomic<bool> is_named = false;
  std::array<char, 119> how{};
};
constinit std::array<Thunk, HBMSHIM_THUNK_COUNT> thunks;

constexpr const char* kUnnamed = "uses a driver function that this hbmshim does not know";

}  // namespace

// Without a lock, which a forked child could inherit.
void* thunk_for(std::string_view name, void* function) noexcept {
  for (std::size_t number = 0; number < thunks.size(); ++number) {
    Thunk& thunk = thunks[number];
    void* taken = nullptr;
    if (thunk.function.compare_exchange_strong(taken, function)) {
      std::snprintf(thunk.how.data(), thunk.how.size(),
                    "calls %.*s in a form that this hbmshim does not know", static_cast<int>(name.size()),
                    name.data());
      thunk.is_named = true;
    }
    if (thunk.function == function) return hbmshim_thunks[number];
  }
  driver::Gate::note_bypass(kUnnamed);
  return function;
}

extern "C" [[gnu::used, gnu::visibility("hidden")]] void* hbmshim_route_thunk(
    void* /*first*/, void* /*second*/, void* /*third*/, void* /*caller*/, unsigned number) noexcept {
  const Thunk& thunk = thunks[number];
  driver::Gate::note_bypass(thunk.is_named ? thunk.how.data() : kUnnamed);
  return thunk.function;
}

}  // namespace hbmshim::hooks
