// A CUDA program that does what each line of its input says, and answers with one line.
#include <cuda.h>
#include <nvml.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <string>
#include <thread>

#include "tests/sim/cudasim.h"

namespace {

std::string number(long long value) { return std::to_string(value); }

size_t read_number() {
  size_t value = 0;
  std::cin >> value;
  return value;
}

CUresult use_device(CUdevice device) {
  CUcontext context = nullptr;
  if (const CUresult error = cuInit(0)) return error;
  if (const CUresult error = cuDevicePrimaryCtxRetain(&context, device)) return error;
  return cuCtxSetCurrent(context);
}

std::string device_sizes() {
  int count = 0;
  if (const CUresult error = cuInit(0)) return "error " + number(error);
  cuDeviceGetCount(&count);
  std::string sizes;
  for (CUdevice device = 0; device < count; ++device) {
    size_t bytes = 0;
    cuDeviceTotalMem(&bytes, device);
    sizes += std::to_string(bytes >> 30) + "G";
  }
  return sizes;
}

// The size of NVML's first card, and how many processes use it.
std::string first_card() {
  nvmlDevice_t card = nullptr;
  nvmlMemory_t memory{};
  unsigned processes = 0;
  nvmlInit_v2();
  nvmlDeviceGetHandleByIndex_v2(0, &card);
  nvmlDeviceGetMemoryInfo(card, &memory);
  nvmlDeviceGetComputeRunningProcesses_v3(card, &processes, nullptr);
  return std::to_string(memory.total >> 30) + "G " + number(processes);
}

// Opens the IPC handle that follows as 64 numbers, and answers with the first word of the block.
std::string read_shared_word() {
  CUipcMemHandle handle{};
  for (char& byte : handle.reserved) byte = static_cast<char>(read_number());
  CUdeviceptr block = 0;
  unsigned word = 0;
  if (const CUresult error = cuIpcOpenMemHandle(&block, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS)) {
    return "error " + number(error);
  }
  cuMemcpyDtoH(&word, block, sizeof word);
  cuIpcCloseMemHandle(block);
  return number(word);
}

// Maps the 2 MiB behind an inherited descriptor, and answers with their first word.
std::string read_imported_word(size_t descriptor) {
  constexpr size_t kBytes = 2 << 20;
  const CUmemAccessDesc access{{CU_MEM_LOCATION_TYPE_DEVICE, 0}, CU_MEM_ACCESS_FLAGS_PROT_READ};
  CUmemGenericAllocationHandle handle = 0;
  CUdeviceptr address = 0;
  unsigned word = 0;
  cuMemImportFromShareableHandle(&handle, reinterpret_cast<void*>(descriptor),
                                 CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
  close(static_cast<int>(descriptor));
  cuMemAddressReserve(&address, kBytes, 0, 0, 0);
  cuMemMap(address, kBytes, 0, handle, 0);
  cuMemSetAccess(address, kBytes, &access, 1);
  cuMemcpyDtoH(&word, address, sizeof word);
  return number(word);
}

std::string synchronize_in_child() {
  int status = 0;
  if (fork() == 0) _exit(cuCtxSynchronize());
  wait(&status);
  return number(WEXITSTATUS(status));
}

std::string leave_call_in_flight() {
  cudasim_block("cuCtxSynchronize");
  std::thread([] { cuCtxSynchronize(); }).detach();
  return number(cudasim_wait_until_blocked("cuCtxSynchronize", 10'000));
}

std::string finish_call_slowly() {
  cudasim_delay("cuCtxSynchronize", 200);
  std::string in_flight = leave_call_in_flight();
  cudasim_unblock("cuCtxSynchronize");
  return in_flight;
}

std::string obey(const std::string& command) {
  CUdeviceptr block = 0;
  if (command == "use") return number(use_device(static_cast<CUdevice>(read_number())));
  if (command == "allocate-gib") return number(cuMemAlloc(&block, read_number() << 30));
  if (command == "devices") return device_sizes();
  if (command == "nvml") return first_card();
  if (command == "open") return read_shared_word();
  if (command == "import") return read_imported_word(read_number());
  if (command == "fork") return synchronize_in_child();
  if (command == "leave-call-in-flight") return leave_call_in_flight();
  if (command == "finish-call-slowly") return finish_call_slowly();
  if (command == "wait-for-context-event") return number(cuCtxWaitEvent(nullptr, nullptr));
  if (command == "call-at-exit") return number(std::atexit([] { std::printf("%d\n", cuCtxSynchronize()); }));
  return "unknown command";
}

}  // namespace

int main() {
  for (std::string command; std::cin >> command;) std::cout << obey(command) << std::endl;
}
