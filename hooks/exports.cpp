// Defines each function of table.def under the driver's name.

#include <exception>
#include <tuple>

#include "hooks/handlers.h"
#include "hooks/transfers.h"

namespace hbmshim::hooks {
namespace {

template <std::size_t Index, typename... Args>
std::tuple_element_t<Index, std::tuple<Args...>> parameter_of(CUresult (*)(Args...));

// The library throws only when the host has no memory left, and no exception may reach the program.
template <typename Body>
CUresult guarded(const Body& body) {
  try {
    return body();
  } catch (const std::exception&) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
}

template <typename Function, typename... Args>
[[gnu::noinline, gnu::cold]] CUresult forward(const Real<Function>& real, Args... args) {
  return attach(driver::Load::kLoad) ? real(args...) : CUDA_ERROR_STUB_LIBRARY;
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
#define PARAMETER(symbol, index) decltype(hbmshim::hooks::parameter_of<index>(&(symbol))) argument##index
#define ARGUMENT(symbol, index) argument##index
#define EXPORT(symbol, arity) \
  extern "C" [[gnu::visibility("default")]] CUresult symbol(LIST_##arity(PARAMETER, symbol))

#define EARLY_HOOK(symbol, arity, handler)                                                           \
  EXPORT(symbol, arity) {                                                                            \
    using namespace hbmshim::hooks;                                                                  \
    if (!attach(hbmshim::driver::Load::kLoad)) return CUDA_ERROR_STUB_LIBRARY;                       \
    return guarded([&] { return handlers::handler(real::symbol, LIST_##arity(ARGUMENT, symbol)); }); \
  }

#define HOOK(symbol, arity, handler)                                                                \
  EXPORT(symbol, arity) {                                                                           \
    using namespace hbmshim::hooks;                                                                 \
    auto* runtime = hbmshim::runtime::Runtime::active();                                            \
    if (runtime == nullptr) return forward(real::symbol, LIST_##arity(ARGUMENT, symbol));           \
    return guarded(                                                                                 \
        [&] { return handlers::handler(*runtime, real::symbol, LIST_##arity(ARGUMENT, symbol)); }); \
  }

#include "hooks/table.def"
