// Ends the program, with the place and the reason, when a call or a condition fails.
#pragma once

#include <cuda.h>
#include <cuda_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <string>

#define CHECK(expression) ::support::check((expression), #expression, __FILE__, __LINE__)

namespace support {

[[noreturn]] inline void fail(const std::string& reason) {
  std::fprintf(stderr, "%s\n", reason.c_str());
  std::exit(EXIT_FAILURE);  // NOLINT(concurrency-mt-unsafe): the program has failed anyway
}

[[noreturn]] inline void fail_at(const char* text, const char* file, int line, const std::string& outcome) {
  fail(std::string(file) + ":" + std::to_string(line) + ": " + text + ": " + outcome);
}

inline void check(bool holds, const char* text, const char* file, int line) {
  if (!holds) fail_at(text, file, line, "false");
}

inline void check(cudaError_t status, const char* text, const char* file, int line) {
  if (status != cudaSuccess) fail_at(text, file, line, cudaGetErrorName(status));
}

inline void check(CUresult status, const char* text, const char* file, int line) {
  if (status != CUDA_SUCCESS) fail_at(text, file, line, "driver error " + std::to_string(status));
}

}  // namespace support
