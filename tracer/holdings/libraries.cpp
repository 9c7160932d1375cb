#include "tracer/holdings/libraries.h"

#include <algorithm>

namespace hbmshim::analysis {
namespace {

struct Known {
  std::string_view prefix;
  std::string_view name;
};

// Each prefix starts the library's functions and, after "lib", the name of its file.
constexpr Known kNvidiaLibraries[] = {
    {"nccl", "NCCL"},         {"cublasLt", "cuBLAS"}, {"cublas", "cuBLAS"},     {"cudnn", "cuDNN"},
    {"cufft", "cuFFT"},       {"curand", "cuRAND"},   {"cusolver", "cuSOLVER"}, {"cusparse", "cuSPARSE"},
    {"cutensor", "cuTENSOR"}, {"nvshmem", "NVSHMEM"}, {"nvinfer", "TensorRT"},  {"nvjpeg", "nvJPEG"}};

// Prefixes of the names of files.
constexpr Known kOtherLibraries[] = {
    {"libtorch", "PyTorch"}, {"libc10", "PyTorch"}, {"libtensorflow", "TensorFlow"},
    {"xla_cuda", "JAX"},     {"libmpi.", "MPI"},    {"libopen-pal", "MPI"},
    {"libucp.", "UCX"},      {"libuct", "UCX"},     {"librmm", "RMM"}};

// Python packages, by their whole names.
constexpr Known kFrameworks[] = {
    {"torch", "PyTorch"}, {"cupy", "CuPy"},     {"cupyx", "CuPy"},      {"cupy_backends", "CuPy"},
    {"jax", "JAX"},       {"jaxlib", "JAX"},    {"jax_plugins", "JAX"}, {"tensorflow", "TensorFlow"},
    {"numba", "Numba"},   {"triton", "Triton"}, {"rmm", "RMM"},         {"cuda", "CUDA Python"}};

}  // namespace

bool starts_with_any(std::string_view text, Words prefixes) {
  return std::ranges::any_of(prefixes, [&](std::string_view prefix) { return text.starts_with(prefix); });
}

bool contains_any(std::string_view text, Words parts) {
  return std::ranges::any_of(parts, [&](std::string_view part) { return text.find(part) != text.npos; });
}

// Whether it is a C name such as cudaMalloc, for the prefix "cuda".
bool is_c_function_of(std::string_view prefix, std::string_view function) {
  if (!function.starts_with(prefix) || function.size() == prefix.size()) return false;
  const char next = function[prefix.size()];
  return next >= 'A' && next <= 'Z' && function.find_first_of("(<:") == function.npos;
}

std::string_view package_of(std::string_view path) {
  for (const std::string_view folder : {"/site-packages/", "/dist-packages/"}) {
    if (const std::size_t place = path.rfind(folder); place != path.npos) {
      const std::string_view rest = path.substr(place + folder.size());
      return rest.substr(0, rest.find_first_of("/."));
    }
  }
  return {};
}

std::string_view framework_of(std::string_view path) {
  const Known* known = std::ranges::find(kFrameworks, package_of(path), &Known::prefix);
  return known != std::end(kFrameworks) ? known->name : "";
}

std::string_view known_library(std::string_view path) {
  const std::string_view file = base_name(path);
  for (const Known& known : kNvidiaLibraries) {
    if (file.starts_with("lib") && file.substr(3).starts_with(known.prefix)) return known.name;
  }
  for (const Known& known : kOtherLibraries) {
    if (file.starts_with(known.prefix)) return known.name;
  }
  return framework_of(path);
}

bool is_interpreter_module(std::string_view path) {
  const std::string_view file = base_name(path);
  return file == "python" || file == "python3" || starts_with_any(file, {"python3.", "libpython3"});
}

bool is_plumbing_module(std::string_view path) {
  return is_interpreter_module(path) ||
         starts_with_any(base_name(path),
                         {"libcuda.so",  "libcudart.", "libcudart-",     "libnvidia-", "libcupti.",
                          "libhbmshim.", "libc.so",    "libc-2.",        "libpthread", "libdl.so",
                          "ld-linux",    "ld-2.",      "linux-vdso",     "libgcc_s.",  "libstdc++.",
                          "libffi",      "_ctypes.",   "_cffi_backend.", "libasan.",   "libtsan."});
}

std::string library_of_module(std::string_view path) {
  const std::string_view file = base_name(path);
  if (file.find(".so") == file.npos) return std::string(kProgram);
  for (const std::string_view name : {known_library(path), package_of(path)}) {
    if (!name.empty()) return std::string(name);
  }
  return std::string(file);
}

std::string_view library_of_entry_point(std::string_view function) {
  for (const Known& known : kNvidiaLibraries) {
    if (is_c_function_of(known.prefix, function)) return known.name;
  }
  return {};
}

}  // namespace hbmshim::analysis
