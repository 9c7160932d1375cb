// Defines each function of table.def. trampolines.S exports it under the driver's name.

#include <exception>
#include <tuple>

#include "hooks/handlers/managed.h"
#include "hooks/handlers/nvml.h"
#include "hooks/handlers/page_locked.h"
#include "hooks/handlers/physical.h"
#include "hooks/handlers/pool.h"
#include "hooks/handlers/quota.h"
#include "hooks/handlers/streams.h"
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

// What holds for the thread during a handler.
struct OutsideHook {};
enum class Guard : std::uint8_t { kUncancellable, kInsideHook, kNone };

constexpr Guard guard_of(std::string_view handler) {
  if (handler.starts_with("wait_for_") || handler == "record_event") return Guard::kNone;
  // These see to cancellation themselves: see InsideHook::defer_cancellation.
  for (const std::string_view fast :
       {"allocate", "free", "allocate_async", "allocate_from_pool", "free_async", "launch_kernel"}) {
    if (handler == fast) return Guard::kInsideHook;
  }
  return Guard::kUncancellable;
}

// Whether the call puts work in a stream.
template <typename... Args>
constexpr bool submits(std::string_view symbol, CUresult (* /*function*/)(Args...)) {
  if (driver::class_of(symbol) != driver::Class::kGated || symbol.starts_with("cuMemAlloc") ||
      symbol.starts_with("cuMemFree"))
    return false;
  return (std::is_same_v<Args, CUstream> || ...) || symbol.starts_with("cuMemcpy") ||
         symbol.starts_with("cuMemset") || symbol.starts_with("cuLaunch");
}

// The library throws only when the host has no memory left, and no exception may reach the program.
template <Guard kGuard, typename Body>
auto guarded(const Body& body) -> decltype(body()) {
  [[maybe_unused]] const std::tuple_element_t<static_cast<std::size_t>(kGuard),
                                              std::tuple<Uncancellable, InsideHook, OutsideHook>>
      inside;
  try {
    return body();
  } catch (const std::exception&) {
    return either<decltype(body())>(CUDA_ERROR_OUT_OF_MEMORY, NVML_ERROR_MEMORY);
  }
}

// For a call that may be the first. Without a driver, it answers as NVIDIA's stub libraries do.
template <typename Function, typename Body>
auto attached(const Real<Function>& real, const Body& body) -> decltype(body()) {
  if (attach(real.kLibrary, driver::Load::kLoad)) return guarded<Guard::kUncancellable>(body);
  return either<decltype(body())>(CUDA_ERROR_STUB_LIBRARY, NVML_ERROR_DRIVER_NOT_LOADED);
}

template <typename Function, typename... Args>
[[gnu::noinline, gnu::cold]] CUresult forward(const Real<Function>& real, Args... args) {
  return attached(real, [&] { return real(args...); });
}

template <Guard kGuard, bool kSubmits, typename Function, typename... Args>
[[gnu::always_inline]] inline CUresult dispatch(const Real<Function>& real, const auto& handler,
                                                Args... args) {
  runtime::Runtime* runtime = runtime::Runtime::active();
  if (runtime == nullptr) return forward(real, args...);
  return guarded<kGuard>([&] {
    const auto handle = [&] { return handler(*runtime, real, args...); };
    if constexpr (kSubmits) {
      return handlers::submit(*runtime, real.resolve_stream(handlers::stream_among(args...)), handle);
    } else {
      return handle();
    }
  });
}

}  // namespace
}  // namespace hbmshim::hooks

// LIST_n(F, x) is F(x, 0), ..., F(x, n - 1).
#define LIST_0(F, x)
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

#define AFTER_COMMA(...) __VA_OPT__(, __VA_ARGS__)
#define HOOK(symbol, arity, handler)                                              \
  EXPORT(symbol, arity) {                                                         \
    using namespace hbmshim::hooks;                                               \
    return dispatch<guard_of(#handler), submits(#symbol, decltype(&(symbol)){})>( \
        real::symbol, [](auto& runtime, const auto& real, auto... args) {         \
          return handlers::handler(runtime, real, args...);                       \
        } AFTER_COMMA(LIST_##arity(ARGUMENT, symbol)));                           \
  }

#include "hooks/table.def"
