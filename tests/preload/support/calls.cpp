#include "tests/preload/support/calls.h"

#include <dirent.h>
#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>

namespace hbmshim::test {
namespace {

std::vector<size_t> stamp_offsets(size_t bytes) {
  std::vector<size_t> offsets;
  const size_t last = bytes / 4 * 4 - 4;
  for (size_t offset = 0; offset < last; offset += 2 * kMiB) offsets.push_back(offset);
  offsets.push_back(last);
  return offsets;
}

uint32_t stamp_at(size_t offset, uint32_t seed) { return seed * 0x9e3779b9U + offset / 4 + 1; }

}  // namespace

CallFailed::CallFailed(CUresult error, const std::string& call)
    : std::runtime_error(call + " returned " + error_name(error)), result(error) {}

void must(CUresult result, const char* call) {
  if (result != CUDA_SUCCESS) throw CallFailed(result, call);
}

CUcontext use_device(CUdevice device) {
  CUcontext context = nullptr;
  MUST(cuDevicePrimaryCtxRetain(&context, device));
  MUST(cuCtxSetCurrent(context));
  return context;
}

CUstream new_stream() {
  CUstream stream = nullptr;
  MUST(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  return stream;
}

CUdeviceptr allocate(size_t bytes) {
  CUdeviceptr block = 0;
  MUST(cuMemAlloc(&block, bytes));
  return block;
}

CUresult try_allocate(size_t bytes) {
  CUdeviceptr block = 0;
  return cuMemAlloc(&block, bytes);
}

CUdeviceptr allocate_managed(size_t bytes) {
  CUdeviceptr block = 0;
  MUST(cuMemAllocManaged(&block, bytes, CU_MEM_ATTACH_GLOBAL));
  return block;
}

std::vector<CUdeviceptr> allocate_all(size_t bytes_each) {
  std::vector<CUdeviceptr> blocks;
  for (CUdeviceptr block = 0;; blocks.push_back(block)) {
    const CUresult result = cuMemAlloc(&block, bytes_each);
    if (result == CUDA_ERROR_OUT_OF_MEMORY) return blocks;
    must(result, "cuMemAlloc");
  }
}

bool in_pool(CUdeviceptr address) { return cudasim_is_vmm(address) != 0; }

size_t mapped_bytes() { return cudasim_live().handle_bytes; }

void write_word(CUdeviceptr address, uint32_t value) { MUST(cuMemcpyHtoD(address, &value, sizeof value)); }

uint32_t read_word(CUdeviceptr address) {
  uint32_t value = 0;
  MUST(cuMemcpyDtoH(&value, address, sizeof value));
  return value;
}

void stamp(CUdeviceptr block, size_t bytes, uint32_t seed) {
  for (const size_t offset : stamp_offsets(bytes)) write_word(block + offset, stamp_at(offset, seed));
}

bool has_stamp(CUdeviceptr block, size_t bytes, uint32_t seed) {
  return std::ranges::all_of(stamp_offsets(bytes), [&](size_t offset) {
    return read_word(block + offset) == stamp_at(offset, seed);
  });
}

std::vector<uint64_t> export_block(CUdeviceptr block) {
  CUipcMemHandle handle{};
  MUST(cuIpcGetMemHandle(&handle, block));
  const auto words = std::bit_cast<std::array<uint64_t, sizeof handle / sizeof(uint64_t)>>(handle);
  return {words.begin(), words.end()};
}

void* driver_symbol(const char* name) {
  static const auto kGlibcDlsym =
      reinterpret_cast<decltype(&dlsym)>(dlsym(dlopen("libdl.so.2", RTLD_LAZY), "dlsym"));
  static void* const kDriver = dlopen("libcuda.so.1", RTLD_LAZY);
  return kGlibcDlsym(kDriver, name);
}

size_t reported_free() {
  size_t free = 0;
  size_t total = 0;
  MUST(cuMemGetInfo(&free, &total));
  return free;
}

size_t driver_free() {
  size_t free = 0;
  size_t total = 0;
  MUST(reinterpret_cast<decltype(&cuMemGetInfo)>(driver_symbol("cuMemGetInfo_v2"))(&free, &total));
  return free;
}

std::vector<int> descriptors(std::string_view part) {
  std::vector<int> found;
  DIR* folder = opendir("/proc/self/fd");
  if (folder == nullptr) throw std::runtime_error("cannot list descriptors");
  while (const dirent* entry = readdir(folder)) {  // NOLINT(concurrency-mt-unsafe): the stream is private
    std::array<char, 512> target{};
    if (readlinkat(dirfd(folder), entry->d_name, target.data(), target.size() - 1) < 0) continue;
    const int number = std::stoi(entry->d_name);
    if (number != dirfd(folder) && std::string_view(target.data()).find(part) != std::string_view::npos) {
      found.push_back(number);
    }
  }
  closedir(folder);
  return found;
}

}  // namespace hbmshim::test
