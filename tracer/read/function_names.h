// Names of C++ functions, at the length that their use needs.
#pragma once

#include <string>
#include <string_view>

#include "tracer/holdings/libraries.h"

namespace hbmshim::analysis {

// Without the suffix of a compiler's copy, such as ".cold" or ".isra.0". Other names stay as they are.
std::string demangled(std::string_view symbol);

// A demangled name without return type, template arguments and parameters: "thrust::device_vector::resize".
std::string bare_name(std::string_view function);

}  // namespace hbmshim::analysis
