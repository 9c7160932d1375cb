// Defines each function of table.def. trampolines.S exports it under the driver's name.

#include <exception>
#include <tuple>

#include "hooks/handlers/managed.h"
#include "hooks/handlers/nvml.h"
#include "hooks/handlers/page_locked.h"
#include "hooks/handlers/pool.h"
#include "hooks/handlers/quota.h"
#include "hooks/handlers/transfers.h"
#include "shim/base/inside_hook.h"

namespace hbmshim::hooks {
namespace {

template <std::size_t Index, typename Result, typename... Args>
std::tuple_element_t<Index, std::tuple<Args...>> parameter_of(Result (*)(Args...));
template <typename Result, typename... Args>
Result result_of(Result (*)(Args...));

template <typename Result>
constexpr Result either(CUresult cuda, nvmlReturn_t nvml) {
  return std::get<Result>(std::tuple(cuda, nvml));
}

// These see to cancellation themselves: see InsideHook::defer_cancellation.
constexpr bool has_fast_path(std::string_view handler) {
  return handler == "allocate" || handler == "free" || handler == "launch_kernel";
}

// The library throws only when the host has no memory left, and no exception may reach the program.
template <bool kHasFastPath, typename Body>
auto guarded(const Body& body) -> decltype(body()) {
  const std::conditional_t<kHasFastPath, InsideHook, Uncancellable> inside;
  try {
    return body();
  } catch (const std::exception&) {
    return either<decltype(body())>(CUDA_ERROR_OUT_OF_MEMORY, NVML_ERROR_MEMORY);
  }
}

// For a call that may be the first. Without a driver, it answers as NVIDIA's stub libraries do.
template <typename Function, typename Body>
auto attached(const Real<Function>& real, const Body& body) -> decltype(body()) {
  if (attach(real.kLibrary, driver::Load::kLoad)) return guarded<false>(body);
  return either<decltype(body())>(CUDA_ERROR_STUB_LIBRARY, NVML_ERROR_DRIVER_NOT_LOADED);
}

template <typename Function, typename... Args>
[[gnu::noinline, gnu::cold]] CUresult forward(const Real<Function>& real, Args... args) {
  return attached(real, [&] { return real(args...); });
}

}  // namespace
}  // namespace hbmshim::hooks

// LIST_n(F, x) is F(x, 0), ..., F(x, n - 1).
#define LIST_1(F, x) F(x, 0)
#define LIST_2(F, x) LIST_1(F, x), F(x, 1)
#define LIST_3(F, x) LIST_2(F, x), F(x, 2)
#define LIST_4(F, x) LIST_3(F, x), F(x, 3)
#define LIST_5(F, x) LIST_4(F, x), F(x, 4)
#define LIST_6(F, x) LIST_5(F, x), F(x, 5)
#define LIST_7(F, x) LIST_6(F, x), F(x, 6)
#define LIST_8(F, x) LIST_7(F, x), F(x, 7)
#define LIST_9(F, x) LIST_8(F, x), F(x, 8)
#define LIST_10(F, x) LIST_9(F, x), F(x, 9)
#define LIST_11(F, x) LIST_10(F, x), F(x, 10)
#define LIST_12(F, x) LIST_11(F, x), F(x, 11)
#define LIST_13(F, x) LIST_12(F, x), F(x, 12)
#define LIST_14(F, x) LIST_13(F, x), F(x, 13)
#define LIST_15(F, x) LIST_14(F, x), F(x, 14)
#define LIST_16(F, x) LIST_15(F, x), F(x, 15)
#define PARAMETER(symbol, index) decltype(hbmshim::hooks::parameter_of<index>(&(symbol))) argument##index
#define ARGUMENT(symbol, index) argument##index
#define EXPORT(symbol, arity)                                                             \
  extern "C" [[gnu::used, gnu::visibility("hidden")]] decltype(hbmshim::hooks::result_of( \
      &(symbol))) hbmshim_hook_##symbol(LIST_##arity(PARAMETER, symbol))

#define EARLY_HOOK(symbol, arity, handler)                                                            \
  EXPORT(symbol, arity) {                                                                             \
    using namespace hbmshim::hooks;                                                                   \
    return attached(real::symbol,                                                                     \
                    [&] { return handlers::handler(real::symbol, LIST_##arity(ARGUMENT, symbol)); }); \
  }

#define HOOK(symbol, arity, handler)                                                                \
  EXPORT(symbol, arity) {                                                                           \
    using namespace hbmshim::hooks;                                                                 \
    auto* runtime = hbmshim::runtime::Runtime::active();                                            \
    if (runtime == nullptr) return forward(real::symbol, LIST_##arity(ARGUMENT, symbol));           \
    return guarded<has_fast_path(#handler)>(                                                        \
        [&] { return handlers::handler(*runtime, real::symbol, LIST_##arity(ARGUMENT, symbol)); }); \
  }

#include "hooks/table.def"
