/* Makes every kind of NVTX mark and range, with NVIDIA's own header. */
#include <cuda.h>
#include <nvtx3/nvToolsExt.h>

int main(void) {
  nvtxRangePushA("before the trace");
  if (cuInit(0) != CUDA_SUCCESS) return 1;
  if (nvtxDomainCreateA("TSL") != NULL) return 2;
  nvtxMarkA("mark");
  nvtxRangePushW(L"wide \u00e9");
  nvtxRangePop();

  const nvtxDomainHandle_t domain = nvtxDomainCreateA("domain");
  nvtxEventAttributes_t event = {.version = NVTX_VERSION, .size = sizeof event};
  event.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
  event.message.registered = nvtxDomainRegisterStringA(domain, "registered");
  nvtxDomainRangePushEx(domain, &event);
  nvtxDomainRangePop(domain);
  nvtxDomainDestroy(domain);

  const nvtxRangeId_t first = nvtxRangeStartA("first");
  const nvtxRangeId_t second = nvtxRangeStartA("second");
  nvtxRangeEnd(first);
  nvtxRangeEnd(second);
  nvtxRangeEnd(second);
  nvtxRangePop();
  nvtxRangePop();
  return 0;
}
