#include "shim/api/overhead.h"

#include <algorithm>
#include <array>

#include "shim/api/retry.h"
#include "shim/api/teardown.h"

#include "shim/base/hash.h"
#include "shim/base/inside_hook.h"

namespace hbmshim::api {
namespace {

CUresult make_context(Runtime& runtime, const CUcontext* handle, CUdevice ordinal, bool is_primary,
                      DriverCall call, FunctionRef<void()> undo) {
  DeviceMemory* device = runtime.device(ordinal);
  if (device == nullptr) return call();
  device->presence().neighbours();  // or the others take the new context for a stranger's
  // Registering it lets the quota find the process in NVML, and notice the context's end.
  const auto register_it = [&] {
    Context* context = nullptr;
    return runtime.find_context(*handle, context);
  };
  // At certain amounts of free memory, the driver answers CUDA_ERROR_UNKNOWN for a lack of it.
  CUresult answer = CUDA_SUCCESS;
  const auto attempt = [&] {
    const Status status =
        device->quota().create_context({handle, is_primary, call, register_it, undo}, *device);
    answer = status.code;
    return answer == CUDA_ERROR_UNKNOWN ? CUDA_ERROR_OUT_OF_MEMORY : status;
  };
  retry_on_oom(runtime, {device}, attempt);
  return answer;
}

CUresult adds_known_overhead(Runtime& runtime, FunctionRef<std::uint64_t()> growth,
                             FunctionRef<Status()> call) {
  InsideHook::defer_cancellation();
  const std::uint64_t bytes = runtime.has_group() ? growth() : 0;
  Context* context = bytes > 0 ? runtime.current_context() : nullptr;
  if (context == nullptr) return adds_overhead(runtime, call);
  DeviceMemory& device = runtime.device_of(*context);
  const auto attempt = [&] {
    const std::lock_guard lock(context->limits_mutex());  // or two threads would each claim the same stacks
    return device.quota().add_overhead(growth(), call);
  };
  return retry_on_oom(runtime, {&device, bytes}, attempt).code;
}

}  // namespace

CUresult create_context(Runtime& runtime, const CUcontext* context, CUdevice ordinal, DriverCall call) {
  runtime.expect_several_contexts();
  const auto create = [&] {
    HBMSHIM_TRY(call());
    runtime.contexts().note_created(*context);
    return CUDA_SUCCESS;
  };
  return make_context(runtime, context, ordinal, false, create, [&] {
    destroy_context(runtime, *context, [&] { return driver::cuCtxDestroy_v2(*context); });
  });
}

CUresult retain_primary_context(Runtime& runtime, const CUcontext* context, CUdevice ordinal,
                                DriverCall call) {
  return make_context(runtime, context, ordinal, true, call, [&] {
    release_primary_context(runtime, ordinal, [&] { return driver::cuDevicePrimaryCtxRelease_v2(ordinal); });
  });
}

CUresult raise_stacks(Runtime& runtime, std::uint64_t bytes, FunctionRef<Status()> call) {
  return adds_known_overhead(
      runtime, [&] { return driver::stack_growth(bytes); }, call);
}

CUresult set_context_limit(Runtime& runtime, CUlimit limit, std::size_t value, DriverCall call) {
  const auto set = [&] { return Status(call()); };
  if (limit == CU_LIMIT_STACK_SIZE) {
    runtime.small_stacks().note_limit(value);
    return raise_stacks(runtime, value, set);
  }
  const auto growth = [&] {
    std::size_t before = value;
    if (limit == CU_LIMIT_MALLOC_HEAP_SIZE) driver::cuCtxGetLimit(&before, limit);
    return saturating_sub(value, before);
  };
  return adds_known_overhead(runtime, growth, set);
}

CUresult launch_kernel(Runtime& runtime, CUfunction function, CUstream stream, DriverCall call) {
  // Where NVML has a figure for the process, the keeper finds what else a launch took.
  const auto measured = [&](const void* what, DriverCall first_use) {
    return runtime.estimates_overhead() ? adds_overhead_once(runtime, {what, function}, first_use)
                                        : retry_on_oom(runtime, {}, first_use).code;
  };
  if (!runtime.small_stacks().has(function)) {
    std::optional<std::uint64_t> bytes;
    // The question loads the kernel, as its first launch would.
    measured(&driver::cuFuncGetAttribute, [&] { return (bytes = driver::stack_of(function), CUDA_SUCCESS); });
    if (bytes) runtime.small_stacks().note(function, *bytes);
    if (driver::stack_growth(bytes.value_or(0)) > 0 && !runtime.captures().includes(stream))
      return raise_stacks(runtime, bytes.value_or(0), [&] { return Status(call()); });
  }
  return measured(nullptr, call);
}

CUresult adds_overhead(Runtime& runtime, FunctionRef<Status()> call) {
  InsideHook::defer_cancellation();
  DeviceMemory* device = runtime.has_group() ? runtime.current_device() : nullptr;
  const auto attempt = [&] {
    return device != nullptr ? device->quota().measure_overhead(call, *device) : call();
  };
  return retry_on_oom(runtime, {}, attempt).code;
}

CUresult adds_overhead_once(Runtime& runtime, const Repeatable& what, DriverCall call) {
  Context* context = runtime.has_group() ? runtime.current_context() : nullptr;
  if (context == nullptr) return retry_on_oom(runtime, {}, call).code;
  Hash hash = Hash().add(what.name != nullptr ? what.name : "");
  for (const void* part : {what.call, what.handle, static_cast<const void*>(context)})
    hash.add(reinterpret_cast<std::uintptr_t>(part));
  const std::uint64_t key = hash.value() | 1;

  // Forgetting a call only means measuring it once more.
  static constinit std::array<std::array<std::atomic<std::uint64_t>, 8>, 2048> measured{};
  auto& bucket = measured[(key >> 32) % measured.size()];
  if (std::ranges::find(bucket, key, [](const auto& entry) {
        return entry.load(std::memory_order_relaxed);
      }) != bucket.end())
    return retry_on_oom(runtime, {}, call).code;
  HBMSHIM_TRY(adds_overhead(runtime, call));
  static constinit std::atomic<std::size_t> turn = 0;
  auto* entry = std::ranges::find(bucket, 0U, [](const auto& one) { return one.load(); });
  (entry != bucket.end() ? *entry : bucket[turn++ % bucket.size()]) = key;
  return CUDA_SUCCESS;
}

}  // namespace hbmshim::api
