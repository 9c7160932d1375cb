// What every call passes through: the driver's life cycle, the control API's faults, and the lock.
#pragma once

#include <cuda.h>

#include <span>
#include <string_view>

namespace cudasim {

struct EntryPoint {
  std::string_view name;  // without suffixes; a literal, so it ends in a null
  int since;
  bool gated;
  bool per_thread_stream;
  void* address;
};

std::span<const EntryPoint> entry_points();

CUresult dispatch(const EntryPoint& entry, void (*body)(void*), void* closure) noexcept;

// Whether this process was forked from one that had called cuInit.
bool forked();

// Counts, delays or blocks the call as the control API asked, and returns the error to inject, if any.
CUresult apply_controls(std::string_view name);

// The version from which cuGetProcAddress offers a newer variant of the name, or 0.
int newer_variant_since(std::string_view name);

}  // namespace cudasim
