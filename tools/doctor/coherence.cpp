// Who manages the memory of a card that is coherent with the CPU (GH200, GB200): in NUMA mode the kernel
// does, and in CDMM mode the driver. What the device says counts first, since the default depends on the
// driver's version, and a container may hide the driver's parameters.
#include "shim/base/units.h"
#include "shim/config/surroundings.h"
#include "text/size.h"
#include "tools/doctor/checks.h"

namespace hbmshim::doctor {
namespace {

constexpr const char* kCdmmRemedy =
    "Change to CDMM: with driver 580.65 or newer, put `options nvidia NVreg_CoherentGPUMemoryMode=driver` in "
    "a "
    "file in /etc/modprobe.d on the host, and restart it.";

Finding coherence_finding(const char* mode, std::optional<int> node = {},
                          std::optional<std::uint64_t> page_cache = {}) {
  Finding finding{"coherent_memory", "Memory mode"};
  finding.facts = {{"mode", text_or_null(mode)},
                   {"numa_node", node ? Fact(*node) : Fact()},
                   {"page_cache_bytes", page_cache ? Fact(static_cast<std::int64_t>(*page_cache)) : Fact()}};
  return finding;
}

Finding in_numa_mode(const DeviceFacts& device, int node, const Host& host) {
  const NodeMemory memory = host.node_memory(node);
  Finding finding = coherence_finding("numa", node, memory.page_cache);
  finding.notes = {
      "Pool: auto means grow, since memory that is mapped ahead is taken from the system too.",
      "Prefetching: cudaMemPrefetchAsync moves malloc memory into HBM, where no hbmshim limit counts it.",
      "Kubernetes: HBM is counted as the node's memory, and a pod's memory limit covers what it has in HBM."};
  const std::string summary = "NUMA mode: HBM is node " + std::to_string(node) + " of the system's memory";
  if (memory.page_cache && *memory.page_cache > device.bytes / 20) {
    return finding.warning(
        summary + ", and the page cache holds " + size_text(*memory.page_cache) + " of it",
        "Run `sync; echo 1 > /proc/sys/vm/drop_caches` as root before a job that sizes itself "
        "by the free memory. " +
            std::string(kCdmmRemedy));
  }
  if (config::environment_has("KUBERNETES_SERVICE_HOST")) {
    return finding.warning(summary + ", which misleads Kubernetes", kCdmmRemedy);
  }
  return finding.info(summary);
}

Finding in_cdmm_mode(const char* evidence) {
  Finding finding = coherence_finding("cdmm");
  finding.notes = {"Pool: as on any other card.",
                   "Prefetching: malloc memory stays with the CPU, whatever is prefetched, and kernels reach "
                   "it over the link. "
                   "Use cudaMallocManaged or cudaMalloc for data that belongs in HBM.",
                   "Kubernetes: HBM is no part of the node's memory, nor of a pod's memory limit."};
  return finding.ok(std::string("CDMM: the driver manages HBM") + evidence);
}

}  // namespace

std::string offline_memory_remedy(const Host& host) {
  const std::string policy = host.read("/sys/devices/system/memory/auto_online_blocks");
  if (policy.empty() || policy == "online_movable") {
    return "Start nvidia-persistenced on the host, and look for NVRM errors in dmesg.";
  }
  return "/sys/devices/system/memory/auto_online_blocks is " + policy +
         ", and the driver needs online_movable. Start the host's kernel with "
         "memhp_default_state=online_movable.";
}

Finding check_coherence(const DeviceFacts& device, const Host& host) {
  const std::string address = device.pci_address.get();
  const std::string status = host.numa_status(address);
  if (device.numa_node) return in_numa_mode(device, *device.numa_node, host);
  if (device.integrated)
    return coherence_finding("integrated").info("an integrated GPU: it uses the system's memory");
  if (!device.host_page_tables && !device.coherent_link) {
    return coherence_finding("discrete").ok("a card with memory of its own; NUMA mode and CDMM do not apply");
  }

  if (status == "online") {
    return coherence_finding("numa", host.numa_node(address))
        .warning("NUMA mode, but libcuda does not say so, and auto would map the system's memory ahead",
                 "Set HBMSHIM_POOL=grow, or upgrade NVIDIA's driver.");
  }
  if (!status.empty() && status != "disabled") {
    return coherence_finding("numa", host.numa_node(address))
        .problem("NUMA mode, but the card's memory is " + status, offline_memory_remedy(host));
  }

  // CoherentGPUMemoryMode=driver is another way to clear the older EnableUserNUMAManagement.
  const auto mode = host.driver_parameter("CoherentGPUMemoryMode");
  const auto onlining = host.driver_parameter("EnableUserNUMAManagement");
  if (mode == "driver" || onlining == "0") return in_cdmm_mode("");
  if (!mode && !onlining) return in_cdmm_mode(" (judged by the card being no NUMA node)");
  return coherence_finding("").warning("the driver is set to NUMA mode, but the card is no NUMA node",
                                       offline_memory_remedy(host));
}

}  // namespace hbmshim::doctor
