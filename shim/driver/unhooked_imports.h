// Finds a library that is linked with a function of the driver that should pass the Gate, but has no hook.
#pragma once

#include <string>

namespace hbmshim::driver {

// The function's name; empty if there is none. The loader binds such a call by itself, so no thunk can tell
// whether it is ever made.
std::string find_unhooked_import();

}  // namespace hbmshim::driver
