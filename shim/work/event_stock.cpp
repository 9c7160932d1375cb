#include "shim/work/event_stock.h"

#include "shim/driver/api.h"

namespace hbmshim::runtime {
namespace {

constexpr std::size_t kMostSpare = 4096;

}  // namespace

CUresult EventStock::lend(RecordEvent record, CUevent& event) {
  spare_.reserve(kMostSpare);  // so that taking back cannot throw
  if (spare_.empty()) {
    HBMSHIM_TRY(driver::cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
    spare_.push_back(event);
  }
  event = spare_.back();
  HBMSHIM_TRY(record(event));
  spare_.pop_back();
  return CUDA_SUCCESS;
}

bool EventStock::take_back_if_passed(CUevent event) {
  const CUresult result = driver::cuEventQuery(event);
  failing_.store(result != CUDA_SUCCESS && result != CUDA_ERROR_NOT_READY, std::memory_order_relaxed);
  if (result != CUDA_SUCCESS) return false;
  if (spare_.size() < kMostSpare) {
    spare_.push_back(event);
  } else {
    driver::insist(driver::cuEventDestroy_v2, event);
  }
  return true;
}

}  // namespace hbmshim::runtime
