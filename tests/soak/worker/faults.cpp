#include "tests/soak/worker/faults.h"

#include <array>
#include <thread>

#include "tests/soak/worker/output.h"

namespace hbmshim::test::soak {
namespace {

// What the library calls on its own account, and too seldom to be hit among all calls.
constexpr std::array kTargets = {"cuCtxRecordEvent",
                                 "cuCtxSynchronize",
                                 "cuEventCreate",
                                 "cuEventQuery",
                                 "cuEventRecord",
                                 "cuGraphUpload",
                                 "cuMemAddressFree",
                                 "cuMemAddressReserve",
                                 "cuMemAlloc",
                                 "cuMemCreate",
                                 "cuMemExportToShareableHandle",
                                 "cuMemFree",
                                 "cuMemGetInfo",
                                 "cuMemImportFromShareableHandle",
                                 "cuMemMap",
                                 "cuMemPoolGetAttribute",
                                 "cuMemRelease",
                                 "cuMemSetAccess",
                                 "cuMemUnmap",
                                 "cuMemcpyDtoDAsync",
                                 "cuMemcpyDtoHAsync",
                                 "cuMemcpyHtoDAsync",
                                 "cuPointerGetAttribute",
                                 "cuStreamIsCapturing",
                                 "cuStreamSynchronize"};

// No capture should be in any call's way. If one is, the worker waits for its end, and goes on.
constexpr int kMostClashes = 1000;

std::atomic<bool> sabotaged = false;
thread_local LatestCall* latest_call = nullptr;

unsigned faults_so_far() { return sabotaged ? cudasim_faults_fired() : 0; }

}  // namespace

void leave_calls_in(LatestCall& latest) { latest_call = &latest; }

CUresult attempt(const std::function<CUresult()>& call, const char* text) {
  if (latest_call != nullptr) *latest_call = text;
  for (int clashes = 0;;) {
    const unsigned faults = faults_so_far();
    const auto start = std::chrono::steady_clock::now();
    const CUresult result = call();
    if (std::chrono::steady_clock::now() - start > std::chrono::seconds(1)) count("calls_over_a_second");
    if (result == CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED && ++clashes < kMostClashes) {
      if (clashes == 1) complain(std::string("refused because of a capture: ") + text);
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
      continue;
    }
    if (result == CUDA_SUCCESS || faults_so_far() == faults) return result;
  }
}

bool granted(CUresult result, const char* text) {
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    count("refusals");
    return false;
  }
  must(result, text);
  return true;
}

CUresult as_result(hbmshim_status status) {
  switch (status) {
    case HBMSHIM_SUCCESS:
      return CUDA_SUCCESS;
    case HBMSHIM_ERROR_OUT_OF_MEMORY:
      return CUDA_ERROR_OUT_OF_MEMORY;
    case HBMSHIM_ERROR_NOT_LOADED:
    case HBMSHIM_ERROR_NOT_SUPPORTED:
      return CUDA_ERROR_NOT_SUPPORTED;
    case HBMSHIM_ERROR_INVALID_ARGUMENT:
      return CUDA_ERROR_INVALID_VALUE;
    default:
      return CUDA_ERROR_UNKNOWN;
  }
}

Saboteur::Saboteur(uint64_t seed) : dice_(seed) { sabotaged = true; }

void Saboteur::tick() {
  if (armed_) {
    if (faults_so_far() > fired_ || dice_.one_in(8)) pause();
    return;
  }
  target_ = dice_.one_in(3) ? nullptr : dice_.any(kTargets);
  const auto nth = static_cast<unsigned>(3 + dice_.below(target_ == nullptr ? 500 : 5));
  cudasim_fail_once(target_, nth, dice_.one_in(2) ? CUDA_ERROR_UNKNOWN : CUDA_ERROR_OUT_OF_MEMORY);
  armed_ = true;
}

void Saboteur::pause() {
  cudasim_fail_once(target_, 0, CUDA_SUCCESS);
  armed_ = false;
  const unsigned fired = faults_so_far();
  count("faults", fired - fired_);
  fired_ = fired;
}

}  // namespace hbmshim::test::soak
