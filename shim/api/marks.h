// The marks and ranges of the C API. `runtime` is null before cuInit, when there is no trace yet.
#pragma once

#include "shim/api/call.h"

namespace hbmshim::api {

CUresult mark(Runtime* runtime, const char* name);
CUresult push_range(Runtime* runtime, const char* name);
CUresult pop_range(Runtime* runtime);

}  // namespace hbmshim::api
