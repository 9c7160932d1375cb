// What one device can do, and what follows for the pool.
#include "shim/heap/geometry.h"
#include "text/size.h"
#include "tools/doctor/checks.h"

namespace hbmshim::doctor {
namespace {

bool is_vgpu(const DeviceFacts& device) { return device.virtualization == NVML_GPU_VIRTUALIZATION_MODE_VGPU; }

Fact bytes_or_null(std::size_t bytes) { return bytes == 0 ? Fact() : Fact(static_cast<std::int64_t>(bytes)); }

Finding check_vmm(const DeviceFacts& device) {
  Finding finding{"vmm", "VMM"};
  finding.facts = {{"supported", device.vmm},
                   {"granularity_bytes", bytes_or_null(device.granularity)},
                   {"recommended_granularity_bytes", bytes_or_null(device.recommended_granularity)}};
  if (can_have_pool(device)) return finding.ok("supported, in steps of " + size_text(device.granularity));
  finding.notes = {"There is no pool on this device. Limits and traces still work."};
  return finding.warning(
      !device.vmm               ? "no virtual memory management"
      : !device.vmm_descriptors ? "its memory cannot be shared with other processes"
                                : "its granularity is unknown or too coarse",
      is_vgpu(device) ? "Ask the host's administrator to enable unified memory for this vGPU, or to pass the "
                        "card through. HBMSHIM_POOL=off silences the library's warning."
                      : "Use a newer card or driver. HBMSHIM_POOL=off silences the library's warning.");
}

Finding check_pool(const DeviceFacts& device) {
  using Kind = config::PoolSetting::Kind;
  const pool::Choice& choice = device.pool;
  std::string why = pool::explanation(choice.reason);
  Kind kind = choice.setting.kind;
  if (kind != Kind::kOff && !can_have_pool(device)) {
    kind = Kind::kOff;
    why = "for lack of VMM";
  } else if (kind == Kind::kAuto && !device.known_to_nvml) {
    kind = Kind::kGrow;
    why = "since NVML cannot tell who is on the card";
  }

  Finding finding{"pool", "Pool"};
  const auto mode = [&](const char* name) { finding.facts = {{"mode", std::string(name)}}; };
  switch (kind) {
    case Kind::kAuto:
      mode("auto");
      return finding.ok(
          "maps the free memory or the limit ahead until the job's peak settles, while it is alone on the "
          "card");
    case Kind::kGrow:
      mode("grow");
      return finding.ok("grows on demand, " + why);
    case Kind::kOff:
      mode("off");
      if (choice.reason != pool::Choice::Reason::kNoPeerAccess) return finding.info("off, " + why);
      return finding.warning(
          "off, since device " + std::to_string(choice.stranger) + " has no peer access to this one",
          "Hide the devices that the program does not use with CUDA_VISIBLE_DEVICES, or set "
          "HBMSHIM_POOL if it never copies between them.");
    default:
      mode("fixed");
      if (!device.numa_node && !device.integrated) return finding.ok("maps ahead " + why);
      return finding.warning("maps ahead " + why + ", out of memory that is also the system's",
                             "Unset HBMSHIM_POOL, unless the rest of the system can do without that memory.");
  }
}

Finding check_managed(const DeviceFacts& device) {
  Finding finding{"managed_memory", "Managed memory"};
  finding.facts = {{"supported", device.managed}, {"on_demand", device.concurrent_managed}};
  if (device.managed && device.concurrent_managed) return finding.ok("supported; pages move on demand");
  if (device.managed) {
    return finding.warning("supported without GPU page faults, so --uvm sees none",
                           "For paging on demand, use a Pascal or newer card under Linux, not under WSL.");
  }
  return finding.warning("not supported, so cudaMallocManaged fails",
                         is_vgpu(device) ? "Ask the host's administrator to set enable_uvm for this vGPU."
                                         : "Use cudaMalloc, or a card and driver that have managed memory.");
}

std::string why_no_hmm(const DeviceFacts& device, const Host& host) {
  if (host.read("/sys/module/nvidia_uvm/parameters/uvm_disable_hmm") == "Y") {
    return "HMM is turned off by the option uvm_disable_hmm of the nvidia_uvm module.";
  }
  if (host.kernel_module().is_open == false) return "HMM needs the open kernel module.";
  if (device.compute_major * 10 + device.compute_minor < 75) return "HMM needs a Turing or newer card.";
  return "HMM needs the open kernel module of driver 535 or newer, and Linux 6.1.24, 6.2.11, 6.3 or newer "
         "with CONFIG_HMM_MIRROR and CONFIG_DEVICE_PRIVATE.";
}

Finding check_addressing(const DeviceFacts& device, const Host& host) {
  Finding finding{"addressing", "malloc memory"};
  const std::string mode = !device.pageable_access ? "none" : device.host_page_tables ? "ats" : "hmm";
  finding.facts = {{"mode", mode}};
  if (mode == "ats") return finding.ok("ATS: kernels can use it, through the CPU's page tables");
  if (mode == "hmm") return finding.ok("HMM: kernels can use it, and its pages move on faults");
  if (device.coherent_link && host.read("/sys/module/nvidia_uvm/parameters/uvm_ats_mode") == "0") {
    return finding.warning("kernels cannot use it: ATS is turned off on a coherent system",
                           "Remove uvm_ats_mode=0 from /etc/modprobe.d, and load nvidia_uvm again.");
  }
  finding.notes = {why_no_hmm(device, host)};
  return finding.info("neither HMM nor ATS: kernels cannot use it");
}

Finding check_mig(const DeviceFacts& device) {
  Finding finding{"mig", "MIG"};
  finding.facts = {{"enabled", device.mig ? Fact(*device.mig) : Fact()}};
  if (!device.mig) return finding.info("unknown without NVML");
  return *device.mig ? finding.info("this is an instance; the pool and percentages go by its memory")
                     : finding.ok("no");
}

Finding check_mps(const DeviceFacts& device) {
  Finding finding{"mps", "MPS"};
  finding.facts = {{"enabled", device.mps}};
  return device.mps ? finding.info("programs here are clients of an MPS server") : finding.ok("no");
}

Finding check_virtualization(const DeviceFacts& device) {
  Finding finding{"virtualization", "vGPU"};
  const auto mode = [&](const char* name) { finding.facts = {{"mode", text_or_null(name)}}; };
  if (!device.virtualization) {
    mode("");
    return finding.info(device.known_to_nvml ? "NVML does not say" : "unknown without NVML");
  }
  switch (*device.virtualization) {
    case NVML_GPU_VIRTUALIZATION_MODE_NONE:
      mode("none");
      return finding.ok("no");
    case NVML_GPU_VIRTUALIZATION_MODE_PASSTHROUGH:
      mode("passthrough");
      return finding.ok("no; the whole card is passed through to this virtual machine");
    case NVML_GPU_VIRTUALIZATION_MODE_VGPU:
      mode("vgpu");
      return finding.info("yes; the pool and percentages go by the vGPU's memory");
    default:
      mode("host");
      return finding.info("this is the host of the vGPUs; programs run in its guests");
  }
}

std::vector<int> members(const std::bitset<kMostDevices>& set) {
  std::vector<int> ordinals;
  for (int ordinal = 0; ordinal < kMostDevices; ++ordinal) {
    if (set[ordinal]) ordinals.push_back(ordinal);
  }
  return ordinals;
}

std::string devices_text(const std::bitset<kMostDevices>& set) {
  std::string text;
  for (const int ordinal : members(set)) text += (text.empty() ? "" : ", ") + std::to_string(ordinal);
  return (set.count() == 1 ? "device " : "devices ") + text;
}

Finding check_peers(const DeviceFacts& device, int device_count, const Host& host) {
  Finding finding{"peers", "Peers"};
  if (host.driver_parameter("NvLinkDisable") == "1") {
    finding.notes = {"NVLink is turned off by the option NVreg_NvLinkDisable of the nvidia module."};
  }
  finding.facts = {{"peers", members(device.peers)},
                   {"nvlink_peers", device.known_to_nvml ? Fact(members(device.nvlink_peers)) : Fact()},
                   {"active_nvlinks", device.known_to_nvml ? Fact(device.active_nvlinks) : Fact()}};
  const auto linked = device.peers & device.nvlink_peers;
  const auto others = device.peers & ~device.nvlink_peers;
  std::string text = device_count == 1 ? "no other device is visible" : device.peers.none() ? "none" : "";
  if (linked.any()) text = devices_text(linked) + " over NVLink" + (others.any() ? "; " : "");
  if (others.any()) text += devices_text(others) + (device.known_to_nvml ? " over PCIe" : "");
  if (device.active_nvlinks > 0) text += "; active NVLinks: " + std::to_string(device.active_nvlinks);
  const bool has_all = static_cast<int>(device.peers.count()) == std::min(device_count, kMostDevices) - 1;
  return has_all ? finding.ok(text) : finding.info(text);
}

}  // namespace

bool can_have_pool(const DeviceFacts& device) {
  return device.vmm && device.vmm_descriptors && device.granularity != 0 &&
         heap::kPage % device.granularity == 0;
}

std::vector<Finding> check_device(const DriverFacts& facts, CUdevice device, const Host& host) {
  const DeviceFacts& about = facts.devices.at(device);
  return {check_vmm(about),
          check_pool(about),
          check_managed(about),
          check_addressing(about, host),
          check_coherence(about, host),
          check_mig(about),
          check_mps(about),
          check_virtualization(about),
          check_peers(about, facts.device_count, host)};
}

}  // namespace hbmshim::doctor
