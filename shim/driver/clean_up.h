// Driver calls whose failure cannot be returned to the program.
#pragma once

#include <functional>

#include "shim/driver/api.h"

namespace hbmshim::driver {

void log_failure(const Symbol& function, CUresult result);

// Makes the call, and logs a failure. Returns whether it succeeded.
template <typename Entry, typename... Args>
bool logged(const Entry& entry, Args... args) {
  const CUresult result = entry(args...);
  if (result != CUDA_SUCCESS) log_failure(entry, result);
  return result == CUDA_SUCCESS;
}

// Has `action` run once by retry_clean_ups, which the keeper calls every round, and so does a context's end.
void retry_later(std::function<void()> action) noexcept;
// No lock may be held.
void retry_clean_ups();
bool has_retries();

// CUDA_ERROR_INVALID_VALUE says that the memory or the addresses are gone already, and by later they could be
// somebody else's. But cuMemAddressFree also gives it while a failed cuMemUnmap waits for its retry.
template <typename Entry, typename... Args>
void finish_clean_up(CUresult result, bool follows_failure, const Entry& entry, Args... args) {
  if (result == CUDA_SUCCESS) return;
  log_failure(entry, result);
  if (result != CUDA_ERROR_INVALID_VALUE || follows_failure)
    retry_later([&entry, args...] { logged(entry, args...); });
}

// For cuMemUnmap, cuMemRelease and cuMemAddressFree, whose failure would keep memory or addresses for good.
template <typename Entry, typename... Args>
void clean_up(const Entry& entry, Args... args) {
  const bool follows_failure = has_retries();
  finish_clean_up(entry(args...), follows_failure, entry, args...);
}

}  // namespace hbmshim::driver
