// The functions behind the exports. Each takes its export's parameters, and returns normally for success or
// throws a Refusal. Those of the gated entry points run with the driver's lock held.
#pragma once

#include "shim/driver/newer_cuda.h"
#include "tests/sim/entry_points.h"
#include "tests/sim/error.h"

namespace cudasim::api {

template <typename Export>
struct WithoutResult;
template <typename... Parameters>
struct WithoutResult<CUresult(Parameters...)> {
  using Type = void(Parameters...);
};

#define CUDASIM_DECLARE(name, suffix, since, count, function, ...) \
  WithoutResult<decltype(::name##suffix)>::Type function;
CUDASIM_UNGATED_ENTRY_POINTS(CUDASIM_DECLARE)
CUDASIM_GATED_ENTRY_POINTS(CUDASIM_DECLARE, CUDASIM_DECLARE)
#undef CUDASIM_DECLARE

}  // namespace cudasim::api
