// Tells from a path or a function's name which library it belongs to.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

namespace hbmshim::analysis {

inline constexpr std::string_view kProgram = "program";

using Words = std::initializer_list<std::string_view>;
bool starts_with_any(std::string_view text, Words prefixes);
bool contains_any(std::string_view text, Words parts);
// What follows the last slash.
inline std::string_view base_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }
// Whether it is a C name such as cudaMalloc, for the prefix "cuda".
bool is_c_function_of(std::string_view prefix, std::string_view function);

// Each is empty if there is none. The first is the installed Python package that a file belongs to.
std::string_view package_of(std::string_view path);
std::string_view framework_of(std::string_view path);
std::string_view known_library(std::string_view path);

bool is_interpreter_module(std::string_view path);
// The CUDA runtime, the driver, the interpreter, the shim or the C library.
bool is_plumbing_module(std::string_view path);

// "NCCL", "PyTorch", kProgram, or the name of the package or the file.
std::string library_of_module(std::string_view path);
// The NVIDIA library that has this function in its interface, for one that is linked statically; or empty.
std::string_view library_of_entry_point(std::string_view function);

}  // namespace hbmshim::analysis
