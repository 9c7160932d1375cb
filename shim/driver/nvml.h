// nvml.h with every entry point under its exported name. The library includes nvml.h only this way.
#pragma once

#define NVML_NO_UNVERSIONED_FUNC_DEFS  // NOLINT: NVIDIA's switch, under NVIDIA's name
#include <nvml.h>
