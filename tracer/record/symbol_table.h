// Function names for the few frames that the library itself prints. Reports use debug information instead.
#pragma once

#include <cstdint>
#include <string>

#include "tracer/format/records.h"

namespace hbmshim::trace {

// Demangled, from the symbol tables in the module's file. Empty if no function covers the address, or if the
// file has changed.
std::string function_at(const Module& module, std::uint64_t address);

// A C name stays as it is.
std::string demangled(const std::string& symbol);

}  // namespace hbmshim::trace
