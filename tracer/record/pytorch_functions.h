// The functions of PyTorch's libraries that tell what a tensor is for.
#pragma once

#include "tracer/record/loaded_modules.h"

namespace hbmshim::trace {

struct PyTorchFunction {
  std::uint64_t start = 0;  // less the module's load bias
  std::uint64_t bytes = 0;
  std::string name;          // mangled
  bool is_backward = false;  // an operation's `apply`, or its caller; else it gets cuBLAS a workspace
};

// Those that the module exports, by their start. Walks the loader's list, so no lock of ours may be held.
std::vector<PyTorchFunction> pytorch_functions(const LoadedModule& module);

// Null if none of them has the address.
const PyTorchFunction* function_around(const std::vector<PyTorchFunction>& functions, std::uint64_t address);

}  // namespace hbmshim::trace
