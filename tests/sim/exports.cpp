// The exported functions. Their parameter types are taken from cuda.h.
#include <array>
#include <tuple>

#include "tests/sim/api.h"
#include "tests/sim/dispatch.h"

namespace cudasim {
namespace {

template <size_t Index, typename... Parameters>
std::tuple_element_t<Index, std::tuple<Parameters...>> parameter(CUresult (*)(Parameters...));

template <typename Body>
CUresult enter(const EntryPoint& entry, Body body) {
  return dispatch(
      entry, [](void* closure) { (*static_cast<Body*>(closure))(); }, &body);
}

}  // namespace
}  // namespace cudasim

#define REPEAT_0(M, f)
#define REPEAT_1(M, f) M(f, 0)
#define REPEAT_2(M, f) REPEAT_1(M, f), M(f, 1)
#define REPEAT_3(M, f) REPEAT_2(M, f), M(f, 2)
#define REPEAT_4(M, f) REPEAT_3(M, f), M(f, 3)
#define REPEAT_5(M, f) REPEAT_4(M, f), M(f, 4)
#define REPEAT_6(M, f) REPEAT_5(M, f), M(f, 5)
#define REPEAT_7(M, f) REPEAT_6(M, f), M(f, 6)
#define REPEAT_8(M, f) REPEAT_7(M, f), M(f, 7)
#define REPEAT_9(M, f) REPEAT_8(M, f), M(f, 8)
#define REPEAT_10(M, f) REPEAT_9(M, f), M(f, 9)
#define REPEAT_11(M, f) REPEAT_10(M, f), M(f, 10)
#define PARAMETER(f, index) decltype(cudasim::parameter<index>(f)) argument_##index
#define ARGUMENT(f, index) argument_##index

// Each row of the table becomes one or two uses of EXPORT.
#define UNGATED(name, suffix, since, count, function) \
  EXPORT(name, name##suffix, since, count, function, false, false)
#define GATED(name, suffix, since, count, function) \
  EXPORT(name, name##suffix, since, count, function, true, false)
#define STREAMED(name, suffix, since, count, function, per_thread) \
  EXPORT(name, name##suffix, since, count, function, true, false)  \
  EXPORT(name, name##suffix##per_thread, since, count, function, true, true)
#define ALL_EXPORTS CUDASIM_UNGATED_ENTRY_POINTS(UNGATED) CUDASIM_GATED_ENTRY_POINTS(GATED, STREAMED)

// UCX 1.15 can patch a function only if its frame is as large as the real driver's.
#define EXPORT(name, symbol, since, count, function, gated, per_thread)                       \
  CUresult symbol(REPEAT_##count(PARAMETER, symbol)) {                                        \
    std::array<volatile char, 128> frame;                                                     \
    frame[0] = 0;                                                                             \
    return cudasim::enter({#name, since, gated, per_thread},                                  \
                          [&] { cudasim::api::function(REPEAT_##count(ARGUMENT, symbol)); }); \
  }
ALL_EXPORTS
#undef EXPORT

std::span<const cudasim::EntryPoint> cudasim::entry_points() {
#define EXPORT(name, symbol, since, count, function, gated, per_thread) \
  {#name, since, gated, per_thread, reinterpret_cast<void*>(symbol)},
  static const auto kEntryPoints = std::to_array<EntryPoint>({ALL_EXPORTS});
  return kEntryPoints;
}
