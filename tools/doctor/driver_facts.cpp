#include "tools/doctor/driver_facts.h"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>

#include "shim/cupti/library.h"
#include "shim/driver/api.h"
#include "shim/driver/process_watch.h"

namespace hbmshim::doctor {
namespace {

// A function that the library itself never calls, looked up past any preloaded copy of the library.
template <typename Function>
class Occasional : public driver::Entry<Function> {
 public:
  explicit Occasional(const char* name) : driver::Entry<Function>(name) {
    if (void* library = driver::library(this->kLibrary, driver::Load::kLoad)) this->resolve(library);
  }
};
#define HBMSHIM_ASK(function) (Occasional<decltype(::function)>(#function))

std::string real_path(const char* path) {
  std::error_code error;
  const std::filesystem::path real = std::filesystem::canonical(path, error);
  return error ? path : real.native();
}

void* load(driver::Library which, LibraryFacts& facts) {
  void* handle = driver::library(which, driver::Load::kLoad);
  link_map* loaded = nullptr;
  if (handle != nullptr && dlinfo(handle, RTLD_DI_LINKMAP, &loaded) == 0) {
    facts.path.set(real_path(loaded->l_name));
  } else if (const char* error = dlerror()) {  // NOLINT(concurrency-mt-unsafe): glibc keeps one a thread
    facts.error.set(error);
  }
  return handle;
}

void describe_identity(CUdevice device, DeviceFacts& facts) {
  const auto number = [device](CUdevice_attribute which) { return driver::attribute(device, which); };
  HBMSHIM_ASK(cuDeviceGetName)(facts.name.letters.data(), facts.name.letters.size(), device);
  driver::cuDeviceTotalMem_v2(&facts.bytes, device);
  std::snprintf(facts.pci_address.letters.data(), facts.pci_address.letters.size(), "%04x:%02x:%02x.0",
                static_cast<std::uint16_t>(number(CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID)),
                static_cast<std::uint8_t>(number(CU_DEVICE_ATTRIBUTE_PCI_BUS_ID)),
                static_cast<std::uint8_t>(number(CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID)));
  facts.compute_major = number(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  facts.compute_minor = number(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  facts.compute_mode = number(CU_DEVICE_ATTRIBUTE_COMPUTE_MODE);
}

void describe_memory(CUdevice device, DeviceFacts& facts) {
  const auto has = [device](CUdevice_attribute which) { return driver::attribute(device, which) != 0; };
  facts.vmm = has(CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED);
  facts.vmm_descriptors = has(CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED);
  const CUmemAllocationProp properties{.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                       .location = {CU_MEM_LOCATION_TYPE_DEVICE, device}};
  driver::cuMemGetAllocationGranularity(&facts.granularity, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM);
  driver::cuMemGetAllocationGranularity(&facts.recommended_granularity, &properties,
                                        CU_MEM_ALLOC_GRANULARITY_RECOMMENDED);

  facts.managed = has(CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY);
  facts.concurrent_managed = has(CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS);
  facts.pageable_access = has(CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS);
  facts.host_page_tables = has(CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES);
  facts.integrated = has(CU_DEVICE_ATTRIBUTE_INTEGRATED);
  facts.mps = has(CU_DEVICE_ATTRIBUTE_MPS_ENABLED);
  if (driver::attribute(device, CU_DEVICE_ATTRIBUTE_NUMA_CONFIG) == CU_DEVICE_NUMA_CONFIG_NUMA_NODE) {
    facts.numa_node = driver::attribute(device, CU_DEVICE_ATTRIBUTE_NUMA_ID);
  }
}

void describe_platform(nvmlDevice_t card, DeviceFacts& facts) {
  facts.known_to_nvml = true;
  if (unsigned mig = 0; HBMSHIM_ASK(nvmlDeviceIsMigDeviceHandle)(card, &mig) == NVML_SUCCESS) {
    facts.mig = mig != 0;
  }
  // The rest is asked of the whole card.
  if (facts.mig == true) HBMSHIM_ASK(nvmlDeviceGetDeviceHandleFromMigDeviceHandle)(card, &card);
  if (nvmlGpuVirtualizationMode_t mode{};
      HBMSHIM_ASK(nvmlDeviceGetVirtualizationMode)(card, &mode) == NVML_SUCCESS) {
    facts.virtualization = mode;
  }
  if (nvmlC2cModeInfo_v1_t link{}; HBMSHIM_ASK(nvmlDeviceGetC2cModeInfoV)(card, &link) == NVML_SUCCESS) {
    facts.coherent_link = link.isC2cEnabled != 0;
  }
  for (unsigned link = 0; link < NVML_NVLINK_MAX_LINKS; ++link) {
    nvmlEnableState_t state{};
    if (HBMSHIM_ASK(nvmlDeviceGetNvLinkState)(card, link, &state) != NVML_SUCCESS) continue;
    if (state == NVML_FEATURE_ENABLED) ++facts.active_nvlinks;
  }
}

void describe_peers(CUdevice device, const std::vector<nvmlDevice_t>& cards, DeviceFacts& facts) {
  for (CUdevice other = 0; other < static_cast<int>(cards.size()); ++other) {
    if (other == device) continue;
    int reachable = 0;
    driver::cuDeviceCanAccessPeer(&reachable, other, device);
    facts.peers[other] = reachable != 0;
    if (cards[device] == nullptr || cards[other] == nullptr) continue;
    nvmlGpuP2PStatus_t status = NVML_P2P_STATUS_UNKNOWN;
    HBMSHIM_ASK(nvmlDeviceGetP2PStatus)(cards[other], cards[device], NVML_P2P_CAPS_INDEX_NVLINK, &status);
    facts.nvlink_peers[other] = status == NVML_P2P_STATUS_OK;
  }
}

void describe_devices(const config::PoolSetting& pool, DriverFacts& facts) {
  driver::cuDeviceGetCount(&facts.device_count);
  std::vector<nvmlDevice_t> cards(std::min(facts.device_count, kMostDevices));
  for (CUdevice device = 0; device < static_cast<int>(cards.size()); ++device) {
    facts.step.set("the questions about device " + std::to_string(device));
    DeviceFacts& about = facts.devices[device];
    describe_identity(device, about);
    describe_memory(device, about);
    about.pool = pool::choose(pool, device, facts.device_count);
    CUuuid uuid{};
    driver::cuDeviceGetUuid_v2(&uuid, device);
    if (const auto watch = driver::ProcessWatch::open(driver::uuid_text(uuid))) {
      cards[device] = watch->card();
      describe_platform(watch->card(), about);
    }
    about.uuid.set((about.mig == true ? "MIG-" : "GPU-") + driver::uuid_text(uuid));
  }
  facts.step.set("the questions about peers");
  for (CUdevice device = 0; device < static_cast<int>(cards.size()); ++device) {
    describe_peers(device, cards, facts.devices[device]);
  }
  facts.described_devices = static_cast<int>(cards.size());
}

void start_nvml(DriverFacts& facts) {
  facts.step.set("nvmlInit");
  if (load(driver::Library::kNvml, facts.nvml) == nullptr) return;
  if (const nvmlReturn_t result = HBMSHIM_ASK(nvmlInit_v2)(); result != NVML_SUCCESS) {
    facts.nvml.error.set("nvmlInit failed with error " + std::to_string(result));
    return;
  }
  auto& version = facts.driver_version.letters;
  HBMSHIM_ASK(nvmlSystemGetDriverVersion)(version.data(), version.size());
}

void find_cupti(const std::string& chosen, DriverFacts& facts) {
  facts.step.set("the loading of CUPTI");
  std::string why_not;
  if (const auto library = cupti::Library::open(chosen, facts.cuda_version, why_not)) {
    facts.cupti.path.set(real_path(library->path.c_str()));
    facts.cupti_version = library->version;
  }
  facts.cupti.error.set(why_not);
}

}  // namespace

void gather(DriverFacts& facts) {
  config::Settings settings = config::load().settings;
  if (settings.disable) settings.pool = {.kind = config::PoolSetting::Kind::kOff};

  facts.step.set("the loading of libcuda.so.1");
  if (void* cuda = load(driver::Library::kCuda, facts.cuda)) {
    driver::resolve_api(cuda);
    if (const char* missing = driver::missing_function()) facts.missing_function.set(missing);
    driver::cuDriverGetVersion(&facts.cuda_version);
    facts.step.set("cuInit");
    facts.init = HBMSHIM_ASK(cuInit)(0);
    facts.init_name.set(driver::error_name(facts.init));
  }
  start_nvml(facts);
  if (facts.init == CUDA_SUCCESS) describe_devices(settings.pool, facts);
  find_cupti(settings.cupti, facts);
  facts.step.set("its exit");
}

std::string file_of(const void* address) {
  Dl_info info{};
  return address != nullptr && dladdr(address, &info) != 0 ? real_path(info.dli_fname) : "";
}

}  // namespace hbmshim::doctor
