// Modules, kernels and host functions. Each kernel mirrors its PTX in tests/support/kernels_ptx.h or
// shim/swap/digest.h.
#include <algorithm>
#include <chrono>
#include <string_view>

#include "tests/sim/api.h"
#include "tests/sim/digest_pages.h"
#include "tests/sim/driver.h"

namespace cudasim {
namespace {

constexpr size_t kModuleBytes = kPage;
constexpr size_t kBatchWords = 65536;
constexpr uint32_t kSpinTimedOut = 0xdead;

template <typename T>
T argument(void** arguments, size_t index) {
  return required(static_cast<T*>(arguments[index]));
}

// Calls visit(byte offset, words) on the range, a batch at a time.
template <typename Visit>
void for_each_batch(const MemoryView& memory, CUdeviceptr from, size_t count, Visit visit) {
  std::vector<uint32_t> words;
  for (size_t done = 0; done < count; done += words.size()) {
    words.resize(std::min(kBatchWords, count - done));
    memory.read(from + done * 4, words.data(), words.size() * 4);
    visit(done * 4, words);
  }
}

Work fill(void** arguments) {
  const auto to = argument<CUdeviceptr>(arguments, 0);
  const auto count = argument<size_t>(arguments, 1);
  const auto run = [=, value = argument<uint32_t>(arguments, 2)](const Context& context) {
    MemoryView(context, Agent::kKernel).fill(to, count * 4, value);
    return true;
  };
  return {run, {{to, count * 4}}};
}

Work add_to_words(void** arguments) {
  const auto to = argument<CUdeviceptr>(arguments, 0);
  const auto from = argument<CUdeviceptr>(arguments, 1);
  const auto count = argument<size_t>(arguments, 2);
  const auto run = [=, addend = argument<uint32_t>(arguments, 3)](const Context& context) {
    const MemoryView memory(context, Agent::kKernel);
    for_each_batch(memory, from, count, [&](size_t offset, std::vector<uint32_t>& words) {
      for (uint32_t& word : words) word += addend;
      memory.write(to + offset, words.data(), words.size() * 4);
    });
    return true;
  };
  return {run, {{to, count * 4}, {from, count * 4}}};
}

Work check(void** arguments) {
  const auto from = argument<CUdeviceptr>(arguments, 0);
  const auto count = argument<size_t>(arguments, 1);
  const auto counter = argument<CUdeviceptr>(arguments, 3);
  const auto run = [=, expected = argument<uint32_t>(arguments, 2)](const Context& context) {
    const MemoryView memory(context, Agent::kKernel);
    uint32_t mismatches = 0;
    memory.read(counter, &mismatches, 4);
    for_each_batch(memory, from, count, [&](size_t, const std::vector<uint32_t>& words) {
      mismatches += words.size() - std::count(words.begin(), words.end(), expected);
    });
    memory.write(counter, &mismatches, 4);
    return true;
  };
  return {run, {{from, count * 4}, {counter, 4}}};
}

// The host sets the flag without any lock.
uint32_t load_flag(const MemoryView& memory, CUdeviceptr flag) {
  if (!is_device_address(flag) && region_at(flag) != nullptr) {
    return __atomic_load_n(static_cast<uint32_t*>(to_pointer(flag)), __ATOMIC_ACQUIRE);
  }
  uint32_t value = 0;
  memory.read(flag, &value, 4);
  return value;
}

// Its time starts when it first runs.
Work spin(void** arguments) {
  using Clock = std::chrono::steady_clock;
  const auto flag = argument<CUdeviceptr>(arguments, 0);
  const auto run = [flag, timeout = std::chrono::milliseconds(argument<uint32_t>(arguments, 1)),
                    deadline = Clock::time_point::max()](const Context& context) mutable {
    const MemoryView memory(context, Agent::kKernel);
    if (load_flag(memory, flag) != 0) return true;
    deadline = std::min(deadline, Clock::now() + timeout);
    if (Clock::now() < deadline) return false;
    memory.write(flag, &kSpinTimedOut, 4);
    return true;
  };
  return {run, {{flag, 4}}};
}

Work big_stack(void** arguments) {
  const auto to = argument<CUdeviceptr>(arguments, 0);
  const auto run = [to, index = argument<uint32_t>(arguments, 1)](const Context& context) {
    MemoryView(context, Agent::kKernel).write(to, &index, 4);
    return true;
  };
  return {run, {{to, 4}}};
}

struct Kernel {
  std::string_view name;
  Work (*bind)(void** arguments);  // null for the one that needs the size of its grid
  size_t stack_bytes = 0;
};

constexpr std::array<Kernel, 6> kKernels{{{"fill_words", fill},
                                          {"add_words", add_to_words},
                                          {"check_words", check},
                                          {"spin", spin},
                                          {"digest_pages", nullptr},
                                          {"big_stack", big_stack, 16384}}};

// A function's handle is its module's plus its place in kKernels.
CUfunction function_handle(CUmodule module, size_t index) {
  return static_cast<CUfunction>(to_pointer(to_address(module) + index));
}

const Kernel& kernel_of(CUfunction function, const Context& context) {
  auto module = driver().modules.upper_bound(function);
  require(module != driver().modules.begin(), CUDA_ERROR_INVALID_HANDLE);
  const size_t index = to_address(function) - to_address((--module)->first);
  require(index < kKernels.size() && module->second->context == context.root, CUDA_ERROR_INVALID_HANDLE);
  return kKernels[index];
}

}  // namespace

void api::module_load(CUmodule* module, const void* image) {
  Context& context = *usable_context().root;
  require(module != nullptr && image != nullptr);
  *module = add<CUmodule>(driver().modules, std::make_shared<Resource>(context, kModuleBytes));
}

// Nothing is compiled: every module has every kernel.
void api::link_create(unsigned /*count*/, CUjit_option* /*options*/, void** /*values*/, CUlinkState* state) {
  usable_context();
  static char image = 0;
  required(state) = reinterpret_cast<CUlinkState>(&image);
}

void api::link_add_data(CUlinkState state, CUjitInputType /*type*/, void* data, size_t /*bytes*/,
                        const char* /*name*/, unsigned /*count*/, CUjit_option* /*options*/,
                        void** /*values*/) {
  require(state != nullptr && data != nullptr);
}

void api::link_complete(CUlinkState state, void** image, size_t* bytes) {
  required(image) = state;
  required(bytes) = 1;
}

void api::link_destroy(CUlinkState state) { require(state != nullptr); }

void api::module_unload(CUmodule module) {
  wait_for(all_work(*find(driver().modules, module)->context));
  driver().modules.erase(module);
}

void api::module_get_function(CUfunction* function, CUmodule module, const char* name) {
  find(driver().modules, module);
  require(name != nullptr);
  const auto* kernel =
      std::find_if(kKernels.begin(), kKernels.end(), [&](const Kernel& known) { return known.name == name; });
  require(kernel != kKernels.end(), CUDA_ERROR_NOT_FOUND);
  required(function) = function_handle(module, kernel - kKernels.begin());
}

void api::function_get_attribute(int* value, CUfunction_attribute attribute, CUfunction function) {
  const Kernel& kernel = kernel_of(function, usable_context());
  require(attribute == CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, CUDA_ERROR_NOT_SUPPORTED);
  required(value) = static_cast<int>(kernel.stack_bytes);
}

void api::launch_kernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned /*shared_bytes*/,
                        CUstream handle, void** arguments, void** /*extra*/) {
  const auto stream = stream_of(handle);
  const Kernel& kernel = kernel_of(function, *stream->context);
  require(arguments != nullptr && std::min({grid_x, grid_y, grid_z, block_x, block_y, block_z}) != 0);
  Context& context = *stream->context->root;
  if (kernel.stack_bytes > context.limits[CU_LIMIT_STACK_SIZE]) set_stack_size(context, kernel.stack_bytes);
  submit(*stream, kernel.bind != nullptr
                      ? kernel.bind(arguments)
                      : digest_pages(argument<CUdeviceptr>(arguments, 0), argument<CUdeviceptr>(arguments, 1),
                                     argument<CUdeviceptr>(arguments, 2), grid_x));
}

void api::launch_kernel_ex(const CUlaunchConfig* config, CUfunction function, void** arguments,
                           void** extra) {
  const CUlaunchConfig& c = required(config);
  launch_kernel(function, c.gridDimX, c.gridDimY, c.gridDimZ, c.blockDimX, c.blockDimY, c.blockDimZ,
                c.sharedMemBytes, c.hStream, arguments, extra);
}

void api::launch_host_func(CUstream stream, CUhostFn function, void* data) {
  require(function != nullptr);
  const auto run = [function, data](Context&) {
    driver().mutex.unlock();
    function(data);
    driver().mutex.lock();
    return true;
  };
  submit(*stream_of(stream), {run});
}

}  // namespace cudasim
