// Tells whose code a frame is, from its module, its source file and its name.
#pragma once

#include <string>
#include <string_view>

#include "tracer/holdings/libraries.h"
#include "tracer/read/stacks.h"

namespace hbmshim::analysis {

Role role_of_module(std::string_view path);
Role role_of(const Frame& frame);

// Whether a native frame is CPython's own.
bool is_interpreter(const Frame& frame);
// Whether a Python frame is in the standard library or in a package that allocates on its caller's behalf.
bool is_framework(const Frame& frame);

}  // namespace hbmshim::analysis
