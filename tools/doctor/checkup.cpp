#include "tools/doctor/checkup.h"

#include <algorithm>
#include <memory>
#include <stdexcept>

#include "shim/config/printable.h"
#include "tools/doctor/checks.h"
#include "tools/doctor/self_test.h"

namespace hbmshim::doctor {

int Checkup::count(Status status) const {
  const auto in = [status](const std::vector<Finding>& findings) {
    return static_cast<int>(std::count_if(findings.begin(), findings.end(),
                                          [status](const Finding& one) { return one.status == status; }));
  };
  int total = in(system);
  for (const DeviceFindings& device : devices) total += in(device.findings);
  return total;
}

Checkup examine(const Plan& plan) {
  const config::Loaded loaded = config::load();
  const config::Settings& settings = loaded.settings;

  const auto facts = std::make_unique<DriverFacts>();
  const Ending ending = run_child(kDriverRole, {}, plan.timeout, *facts);

  const Host host(plan.root);
  const Finding runtime_dir = check_runtime_dir(settings);
  Checkup checkup{.system = {check_driver(*facts, ending, host), check_kernel_module(host),
                             check_nvml(*facts), check_library(plan),
                             check_settings(loaded, facts->cuda_version), runtime_dir, check_cupti(*facts),
                             check_libunwind(plan), check_rdma(settings, plan)}};

  const auto ledgers = runtime_dir.status == Status::kOk ? std::optional(settings.runtime_dir) : std::nullopt;
  for (CUdevice ordinal = 0; ordinal < facts->described_devices; ++ordinal) {
    const DeviceFacts& device = facts->devices.at(ordinal);
    checkup.devices.push_back({ordinal, device.name.get(), device.uuid.get(), device.pci_address.get(),
                               device.bytes, check_device(*facts, ordinal, host)});
    checkup.devices.back().findings.push_back(check_holders(device, settings));
    checkup.devices.back().findings.push_back(check_by_self_test(plan, device, ordinal, ledgers));
  }
  return checkup;
}

int run_child_role(std::string_view role) {
  if (role == kDriverRole) {
    gather(shared_with_parent<DriverFacts>());
  } else if (role == kSelfTestRole) {
    perform(shared_with_parent<SelfTest>());
  } else {
    throw std::runtime_error("the doctor has no child " + config::in_quotes(role));
  }
  return 0;
}

}  // namespace hbmshim::doctor
