// The checks, which turn facts into findings.
#pragma once

#include "shim/config/settings.h"
#include "tools/doctor/checkup.h"
#include "tools/doctor/driver_facts.h"
#include "tools/doctor/host_facts.h"

namespace hbmshim::doctor {

inline constexpr const char* kDriverRole = "driver";
inline constexpr const char* kSelfTestRole = "self-test";

inline constexpr const char* kSickDriverRemedy =
    "Look for Xid and NVRM errors in dmesg, and see whether nvidia-smi answers. The card may need a reset "
    "or the machine a restart. If the machine is only slow, raise --timeout.";

// driver_checks.cpp
Finding check_driver(const DriverFacts& facts, const Ending& ending, const Host& host);
Finding check_kernel_module(const Host& host);
Finding check_nvml(const DriverFacts& facts);

// setup_checks.cpp
Finding check_library(const Plan& plan);
Finding check_settings(const config::Loaded& loaded, int cuda_version);
Finding check_runtime_dir(const config::Settings& settings);
Finding check_cupti(const DriverFacts& facts);
Finding check_libunwind(const Plan& plan);
Finding check_rdma(const config::Settings& settings, const Plan& plan);

// device_checks.cpp
std::vector<Finding> check_device(const DriverFacts& facts, CUdevice device, const Host& host);
bool can_have_pool(const DeviceFacts& device);

// holder_check.cpp
Finding check_holders(const DeviceFacts& device, const config::Settings& settings);

// coherence.cpp
Finding check_coherence(const DeviceFacts& device, const Host& host);
std::string offline_memory_remedy(const Host& host);

// self_test_check.cpp. Without a runtime folder, the limit is left out.
Finding check_by_self_test(const Plan& plan, const DeviceFacts& facts, CUdevice device,
                           const std::optional<std::string>& runtime_dir);

}  // namespace hbmshim::doctor
