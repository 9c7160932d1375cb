#pragma once

#include <stddef.h>
#include <stdint.h>

struct TorchDevice {
  int8_t type;
  int8_t index;
};

void report_usage(void* block, int64_t bytes, size_t allocated, size_t reserved,
                  struct TorchDevice device) __asm__("_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE");
void report_refusal(int64_t bytes, size_t allocated, size_t reserved,
                    struct TorchDevice device) __asm__("_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE");
