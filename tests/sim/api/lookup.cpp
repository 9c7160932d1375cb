// cuGetProcAddress, and the names of errors.
#include "tests/sim/api.h"
#include "tests/sim/cudasim.h"
#include "tests/sim/dispatch.h"
#include "tests/sim/settings.h"

namespace cudasim {
namespace {

CUresult newer_variant() { return CUDA_ERROR_NOT_SUPPORTED; }

const char* name_of(CUresult result) {
#define NAME(error) \
  case error:       \
    return #error;
  switch (result) {
    NAME(CUDA_SUCCESS)
    NAME(CUDA_ERROR_INVALID_VALUE)
    NAME(CUDA_ERROR_OUT_OF_MEMORY)
    NAME(CUDA_ERROR_NOT_INITIALIZED)
    NAME(CUDA_ERROR_DEINITIALIZED)
    NAME(CUDA_ERROR_STUB_LIBRARY)
    NAME(CUDA_ERROR_NO_DEVICE)
    NAME(CUDA_ERROR_INVALID_DEVICE)
    NAME(CUDA_ERROR_INVALID_IMAGE)
    NAME(CUDA_ERROR_INVALID_CONTEXT)
    NAME(CUDA_ERROR_MAP_FAILED)
    NAME(CUDA_ERROR_UNSUPPORTED_LIMIT)
    NAME(CUDA_ERROR_PEER_ACCESS_UNSUPPORTED)
    NAME(CUDA_ERROR_OPERATING_SYSTEM)
    NAME(CUDA_ERROR_INVALID_HANDLE)
    NAME(CUDA_ERROR_ILLEGAL_STATE)
    NAME(CUDA_ERROR_NOT_FOUND)
    NAME(CUDA_ERROR_NOT_READY)
    NAME(CUDA_ERROR_ILLEGAL_ADDRESS)
    NAME(CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED)
    NAME(CUDA_ERROR_PEER_ACCESS_NOT_ENABLED)
    NAME(CUDA_ERROR_CONTEXT_IS_DESTROYED)
    NAME(CUDA_ERROR_LAUNCH_FAILED)
    NAME(CUDA_ERROR_NOT_PERMITTED)
    NAME(CUDA_ERROR_NOT_SUPPORTED)
    NAME(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED)
    NAME(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED)
    NAME(CUDA_ERROR_STREAM_CAPTURE_MERGE)
    NAME(CUDA_ERROR_STREAM_CAPTURE_UNMATCHED)
    NAME(CUDA_ERROR_STREAM_CAPTURE_ISOLATION)
    NAME(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT)
    NAME(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD)
    NAME(CUDA_ERROR_CAPTURED_EVENT)
    NAME(CUDA_ERROR_TIMEOUT)
    NAME(CUDA_ERROR_UNKNOWN)
    default:
      return nullptr;
  }
#undef NAME
}

}  // namespace

void api::get_error_name(CUresult result, const char** name) {
  required(name) = name_of(result);
  require(*name != nullptr);
}

void api::get_error_string(CUresult result, const char** text) { get_error_name(result, text); }

void api::get_proc_address_v2(const char* symbol, void** function, int version, cuuint64_t flags,
                              CUdriverProcAddressQueryResult* status) {
  require(symbol != nullptr && flags <= CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM);
  require(function != nullptr);
  auto outcome = CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
  if (const int since = newer_variant_since(symbol); since != 0 && since <= version) {
    *function = reinterpret_cast<void*>(newer_variant);
  } else {
    require(version <= driver_version());
    *function = nullptr;
    // The table lists a name's variants oldest first, each followed by its per-thread form.
    for (const EntryPoint& entry : entry_points()) {
      if (entry.name != symbol || entry.since > driver_version()) continue;
      outcome = CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT;
      const bool wanted = !entry.per_thread_stream || flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;
      if (wanted && entry.since <= version) *function = entry.address;
    }
  }
  if (status != nullptr) *status = *function != nullptr ? CU_GET_PROC_ADDRESS_SUCCESS : outcome;
}

void api::get_proc_address(const char* symbol, void** function, int version, cuuint64_t flags) {
  get_proc_address_v2(symbol, function, version, flags, nullptr);
  require(*function != nullptr, CUDA_ERROR_NOT_FOUND);
}

}  // namespace cudasim

double cuWorkOfTomorrow(int a, int b, int c, int d, int e, int f, int g, int h, int i, double scale) {
  double digits = 0;
  for (const int digit : {a, b, c, d, e, f, g, h, i}) digits = 10 * digits + digit;
  return digits * scale;
}
