#include "tracer/read/roles.h"

#include <algorithm>
#include <initializer_list>

#include "tracer/holdings/libraries.h"
#include "tracer/read/function_names.h"

namespace hbmshim::analysis {
namespace {

bool is_standard_python(std::string_view file) {
  return package_of(file).empty() &&
         contains_any(file, {"/lib/python3.", "/lib64/python3.", "/lib/python3/"});
}

Role role_of_python(const Frame& frame) {
  if (frame.file.starts_with("<frozen ")) return Role::kPlumbing;
  const std::string_view file = base_name(frame.file);
  // What pip puts in bin/ to start a package says nothing about where in it memory went.
  const bool launcher = frame.function == "<module>" && file.find('.') == file.npos &&
                        frame.file.ends_with("/bin/" + std::string(file));
  return launcher || !package_of(frame.file).empty() || is_framework(frame) ? Role::kLibrary : Role::kUser;
}

// nvcc links the runtime into the program, and compiles the wrappers of cuda_runtime.h with the user's code.
bool is_cuda_runtime(const Frame& frame, const std::string& name) {
  if (starts_with_any(name, {"__cuda", "libcudart_static_", "cudart::", "__device_stub_"})) return true;
  const std::string_view file = base_name(frame.file);
  if (!file.empty()) return file == "cuda_runtime.h" || file == "cuda_runtime_api.h";
  const Words wrappers = {"cudaMalloc",      "cudaMallocManaged", "cudaMallocHost",
                          "cudaHostAlloc",   "cudaMallocAsync",   "cudaMallocFromPoolAsync",
                          "cudaMallocPitch", "cudaLaunchKernel"};
  return is_c_function_of("cuda", frame.function) || std::ranges::count(wrappers, name) > 0;
}

// The wrappers of hbmshim.h are compiled with the user's code too.
bool is_c_api(const Frame& frame, const std::string& name) {
  if (!frame.file.empty()) return base_name(frame.file) == "hbmshim.h";
  return starts_with_any(name, {"hbmshim_growable_", "hbmshim_window_", "hbmshim::GrowableBuffer::"});
}

bool is_system_code(const Frame& frame, const std::string& name) {
  return starts_with_any(name, {"std::", "__gnu_cxx::", "thrust::", "cub::", "cuda::std::", "rmm::"}) ||
         starts_with_any(frame.file,
                         {"/usr/include/", "/usr/lib/", "/usr/local/include/", "/usr/local/cuda"}) ||
         contains_any(frame.file, {"/include/c++/", "/include/thrust/", "/include/cub/", "/include/cccl/"}) ||
         !package_of(frame.file).empty();
}

}  // namespace

Role role_of_module(std::string_view path) {
  if (is_plumbing_module(path)) return Role::kPlumbing;
  if (base_name(path).find(".so") == path.npos) return Role::kUser;  // a program, wherever it is installed
  const bool installed = !known_library(path).empty() || !package_of(path).empty() ||
                         is_standard_python(path) ||
                         starts_with_any(path, {"/usr/lib", "/lib/", "/lib64/", "/usr/local/cuda"});
  return installed ? Role::kLibrary : Role::kUser;
}

Role role_of(const Frame& frame) {
  if (frame.python) return role_of_python(frame);
  if (frame.module.empty()) return Role::kLibrary;  // generated code
  const Role role = role_of_module(frame.module);
  const std::string name = bare_name(frame.function);
  if (name == "_start" || is_interpreter(frame) || is_cuda_runtime(frame, name) || is_c_api(frame, name))
    return Role::kPlumbing;
  return role == Role::kUser && is_system_code(frame, name) ? Role::kLibrary : role;
}

bool is_interpreter(const Frame& frame) {
  return is_interpreter_module(frame.module) ||
         starts_with_any(frame.function, {"_PyEval_", "PyEval_", "_PyObject_", "PyObject_"});
}

bool is_framework(const Frame& frame) {
  return is_standard_python(frame.file) || !framework_of(frame.file).empty() ||
         contains_any(frame.file, {"/torchinductor_", "<eval_with_key>"});  // code that torch.compile wrote
}

}  // namespace hbmshim::analysis
