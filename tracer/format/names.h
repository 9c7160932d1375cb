// What the log, the reports and their JSON call the values of the format's enumerations.
#pragma once

#include <string_view>

#include "tracer/format/tensors.h"

namespace hbmshim::trace {

std::string_view name_of(Route route);
// For people, and as a key of JSON.
std::string_view name_of(TensorKind kind);
std::string_view key_of(TensorKind kind);

}  // namespace hbmshim::trace
