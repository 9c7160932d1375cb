// Keeps this library's dlopen and dlmopen in the chain of a wrapper that comes before it.
#pragma once

#include "shim/driver/loader.h"

namespace hbmshim::hooks {

// Who answers dlsym(RTLD_NEXT, name) for one of these two, which dlsym does not find by itself as they have
// no default version. Null for another name, and for a caller that is not the object just before this
// library.
driver::Dlsym route_to_opener(const char* name, const void* caller) noexcept;

}  // namespace hbmshim::hooks
