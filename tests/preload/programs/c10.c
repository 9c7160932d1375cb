/* The two functions of PyTorch's libc10 that its cache reports to. */
#include "c10.h"

int c10_reports;

void report_usage(void* block, int64_t bytes, size_t allocated, size_t reserved, struct TorchDevice device) {
  c10_reports += block != NULL && bytes != 0 && allocated == 1 && reserved == 2 && device.type == 1;
}

void report_refusal(int64_t bytes, size_t allocated, size_t reserved, struct TorchDevice device) {
  c10_reports += bytes > 0 && allocated == 1 && reserved == 2 && device.type == 1;
}
