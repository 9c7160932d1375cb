// Makes the library believe that the GPU has always finished: its own queries say so, and its own events and
// waits do nothing. The program's calls reach the driver as before.
#include <algorithm>
#include <cstdio>
#include <string_view>
#include <thread>

#include "shim/base/background.h"
#include "shim/driver/api.h"
#include "shim/runtime/runtime.h"

namespace hbmshim {
namespace {

// Each stands for its versions and variants too.
constexpr std::string_view kProtections[] = {"cuCtxRecordEvent", "cuCtxSynchronize",    "cuCtxWaitEvent",
                                             "cuEventQuery",     "cuEventRecord",       "cuEventSynchronize",
                                             "cuStreamQuery",    "cuStreamSynchronize", "cuStreamWaitEvent"};

template <typename... Args>
CUresult succeed(Args... /*arguments*/) {
  return CUDA_SUCCESS;
}

// The address is private, and this file is compiled without access control.
template <typename... Args>
void take_out_if_protection(driver::Entry<CUresult(Args...)>& entry) {
  const auto is_named = [&](std::string_view name) {
    return std::string_view(entry.name()).starts_with(name);
  };
  if (entry.found() && std::ranges::any_of(kProtections, is_named))
    entry.address_ = reinterpret_cast<void*>(&succeed<Args...>);
}

// The entries have been resolved once the runtime is active.
[[gnu::constructor]] void start() {
  std::thread([] {
    while (runtime::Runtime::active() == nullptr) sleep_for(std::chrono::milliseconds(1));
#define TAKE_OUT(name, required) take_out_if_protection(driver::name);
    HBMSHIM_DRIVER_API(TAKE_OUT)
    std::fputs("heedless: the protections are out\n", stderr);
  }).detach();
}

}  // namespace
}  // namespace hbmshim
