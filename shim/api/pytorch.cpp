#include "shim/api/pytorch.h"

#include <dlfcn.h>

#include "shim/api/call.h"
#include "shim/base/loaded_objects.h"
#include "shim/driver/rebinding.h"
#include "tracer/holdings/libraries.h"

namespace hbmshim::api {
namespace {

// With the frames that are spared for this library's own, enough to see that a tensor is a workspace for
// cuBLAS.
constexpr std::size_t kNativeDepth = 6;

// c10::Device.
struct TorchDevice {
  static constexpr std::int8_t kCuda = 1;
  std::int8_t type;
  std::int8_t index;
};

// The sizes were signed before PyTorch 2.0, so each function has two names.
struct Reporter {
  std::array<const char*, 2> names;
  std::atomic<void*> real = nullptr;
};
constinit Reporter usage_reporter{{"_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE",
                                   "_ZN3c1027reportMemoryUsageToProfilerEPvlllNS_6DeviceE"}};
constinit Reporter refusal_reporter{{"_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE",
                                     "_ZN3c1027reportOutOfMemoryToProfilerElllNS_6DeviceE"}};

// The cache holds its own mutex, so its reports come in the order of its calls.
template <typename Body>
[[gnu::noinline]] void record_report(TorchDevice from, const Body& body) noexcept {
  Runtime* runtime = Runtime::active();
  DeviceMemory* device =
      runtime != nullptr && from.type == TorchDevice::kCuda ? runtime->device(from.index) : nullptr;
  if (device == nullptr) return;
  const Uncancellable inside;
  try {
    body(*runtime, *device, *runtime->recorder());
  } catch (
      const std::exception&) {  // NOLINT(bugprone-empty-catch): the trace lacks the call, and the job goes on
  }
}

// A free has a negative size.
void report_usage(void* pointer, std::int64_t bytes, std::size_t allocated, std::size_t reserved,
                  TorchDevice from) {
  record_report(from, [&](Runtime& /*runtime*/, DeviceMemory& device, trace::Recorder& recorder) {
    const auto address = reinterpret_cast<std::uintptr_t>(pointer);
    if (bytes < 0) recorder.tensor_freed(address);
    if (bytes > 0)
      recorder.tensor_allocated(
          address, {recorder.origin(kNativeDepth), device.ordinal(), static_cast<std::uint64_t>(bytes)});
  });
  reinterpret_cast<decltype(&report_usage)>(usage_reporter.real.load())(pointer, bytes, allocated, reserved,
                                                                        from);
}

void report_refusal(std::int64_t bytes, std::size_t allocated, std::size_t reserved, TorchDevice from) {
  record_report(from, [&](Runtime& runtime, DeviceMemory& device, trace::Recorder& recorder) {
    const trace::Raised raised{recorder.origin(), device.ordinal(), static_cast<std::uint64_t>(bytes)};
    device.record_sample();
    recorder.raised(raised);
    runtime.refusal_log().note(recorder, &device, raised.origin, raised.requested, true);
  });
  reinterpret_cast<decltype(&report_refusal)>(refusal_reporter.real.load())(bytes, allocated, reserved, from);
}

// The loader may not have bound the references yet, so the functions are looked up as it would: whatever else
// is preloaded comes first.
void add_hook(void* library, Reporter& reporter, void* hook, driver::Exports& hooks) {
  for (const char* name : reporter.names) {
    void* real = dlsym(RTLD_DEFAULT, name);
    if (real == nullptr) real = dlsym(library, name);
    if (real == nullptr) continue;
    if (void* known = nullptr; reporter.real.compare_exchange_strong(known, real) || known == real)
      hooks[name] = reinterpret_cast<std::uintptr_t>(hook);
  }
}

// The handle is kept, so that the real functions stay loaded.
bool watch(const trace::LoadedModule& module) {
  driver::Exports hooks;
  if (void* library = dlopen(module.name.c_str(), RTLD_LAZY | RTLD_NOLOAD)) {
    add_hook(library, usage_reporter, reinterpret_cast<void*>(report_usage), hooks);
    add_hook(library, refusal_reporter, reinterpret_cast<void*>(report_refusal), hooks);
  }
  dlerror();  // NOLINT(concurrency-mt-unsafe): the program must not find our failures there

  bool is_watched = false;
  for_each_loaded_object(LoaderWalk(), [&](const dl_phdr_info& loaded) {
    if (loaded.dlpi_addr != module.bias) return true;
    for (const driver::Reference& reference : driver::references_of(ElfObject(loaded), hooks)) {
      const bool is_bound = reference.is_bound() || driver::rebind(reference);
      is_watched |= is_bound && reference.hook == reinterpret_cast<std::uintptr_t>(report_usage);
    }
    return false;
  });
  return is_watched;
}

}  // namespace

// No thread waits for another here, as that one may be waiting for the loader's lock. Each does it all
// instead.
void watch_pytorch(trace::Recorder& recorder) {
  constexpr std::uint64_t kWatched = UINT64_MAX;
  static constinit std::atomic<std::uint64_t> searched_loads = 0;
  std::uint64_t searched = searched_loads;
  const std::uint64_t loads = recorder.loads_seen();
  if (searched >= loads) return;

  std::vector<trace::LoadedModule> modules = [] {
    const LoaderWalk walk;
    return trace::loaded_modules();
  }();
  for (const trace::LoadedModule& module : modules) {
    if (!analysis::base_name(module.name).starts_with("libc10_cuda") || !watch(module)) continue;
    if (searched_loads.exchange(kWatched) != kWatched) recorder.write(trace::Cache{});
    return;
  }
  searched_loads.compare_exchange_strong(searched, loads);
}

}  // namespace hbmshim::api
