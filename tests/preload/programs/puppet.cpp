// A CUDA program that a test steers. Each line of input is a command and its numbers; each reply is a
// CUresult and the command's results. It exits normally at the end of its input.
#include <dlfcn.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <csignal>
#include <cstdlib>
#include <future>
#include <iostream>
#include <sstream>

#include "tests/preload/support/hoard.h"
#include "tests/preload/support/nvml_figures.h"
#include "tests/support/kernels.h"

namespace hbmshim::test {
namespace {

using Numbers = std::vector<uint64_t>;
using HandleWords = std::array<uint64_t, sizeof(CUipcMemHandle) / sizeof(uint64_t)>;

void free_and_reply(CUdeviceptr block) {
  if (block != 0) std::cout << cuMemFree(block) << std::endl;
}

CUdeviceptr freed_by_handler = 0;
std::array<uint64_t, 3> last_stamp{};
volatile std::sig_atomic_t signals_caught = 0;

// Made before cuInit, so it is destroyed after the driver has shut down.
struct StaticOwner {
  ~StaticOwner() { free_and_reply(block); }
  CUdeviceptr block = 0;
} static_owner;

void must_be_zero(int status) {
  must(status == 0 ? CUDA_SUCCESS : CUDA_ERROR_OPERATING_SYSTEM, "a system call");
}

// The child lives until the test closes the input.
void fork_idle_child() {
  const pid_t child = fork();
  must_be_zero(child < 0 ? -1 : 0);
  if (child > 0) return;
  pollfd input{STDIN_FILENO, 0, 0};
  poll(&input, 1, -1);
  _exit(0);
}

CUdeviceptr open_handle(const Numbers& numbers) {
  HandleWords words{};
  for (size_t i = 0; i < words.size(); ++i) words[i] = numbers.at(i);
  CUdeviceptr block = 0;
  MUST(cuIpcOpenMemHandle(&block, std::bit_cast<CUipcMemHandle>(words), CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
  return block;
}

Hoard& hoard() {
  static Hoard kept;
  return kept;
}

Numbers exhaust(uint64_t route) {
  const Hoard::Reach reach = hoard().exhaust(static_cast<Route>(route));
  return {reach.last, reach.most, reach.useful};
}

Numbers card_size() {
  CUdevice device = 0;
  size_t total = 0;
  size_t free = 0;
  size_t device_total = 0;
  MUST(cuCtxGetDevice(&device));
  MUST(cuMemGetInfo(&free, &total));
  MUST(cuDeviceTotalMem(&device_total, device));
  return {total, device_total, free};
}

Numbers range_around(CUdeviceptr address) {
  CUdeviceptr base = 0;
  size_t bytes = 0;
  MUST(cuMemGetAddressRange(&base, &bytes, address));
  return {base, bytes};
}

// NOLINTBEGIN(concurrency-mt-unsafe): the puppet has one thread until it starts
void clear_environment() {
  const std::vector<std::string> before(environ,
                                        std::ranges::find(environ, std::unreachable_sentinel, nullptr));
  must_be_zero(clearenv());
  for (const std::string& entry : before) {
    const size_t equals = entry.find('=');
    if (entry.starts_with("CUDASIM_")) setenv(entry.substr(0, equals).c_str(), &entry[equals + 1], 1);
  }
}

void drop_limit() { must_be_zero(unsetenv("HBMSHIM_LIMIT")); }
// NOLINTEND(concurrency-mt-unsafe)

// Checks and stamps a block in turn, until there is input or it has done so `rounds` times. Returns how
// often.
Numbers work_on(CUdeviceptr block, size_t bytes, uint32_t seed, uint64_t rounds) {
  uint64_t done = 0;
  for (pollfd input{STDIN_FILENO, POLLIN, 0}; done < rounds && poll(&input, 1, 1) <= 0; ++done) {
    must(has_stamp(block, bytes, seed + done) ? CUDA_SUCCESS : CUDA_ERROR_ASSERT, "checking the stamp");
    stamp(block, bytes, seed + done + 1);
  }
  stamp(block, bytes, seed);
  return {done};
}

Numbers obey(const std::string& command, const Numbers& n) {
  if (command == "exhaust") return exhaust(n.at(0));
  if (command == "card_size") return card_size();
  if (command == "held") return {cudasim_process_bytes(n.empty() ? 0 : static_cast<int>(n[0]))};
  if (command == "allocate") return {allocate(n.at(0))};
  if (command == "has_stamp") return {has_stamp(n.at(0), n.at(1), n.at(2))};
  if (command == "has_stamp_on_thread") {
    return {std::async(std::launch::async, [&] {
              return use_device(0), has_stamp(n.at(0), n.at(1), n.at(2));
            }).get()};
  }
  if (CUmodule module = nullptr; command == "load_module") {
    MUST(cuModuleLoadData(&module, "any image"));
    return {reinterpret_cast<uint64_t>(module)};
  }
  if (command == "work") return work_on(n.at(0), n.at(1), n.at(2), n.at(3));
  if (command == "export") return export_block(n.at(0));
  if (command == "open") return {open_handle(n)};
  if (command == "in_pool") return {in_pool(n.at(0))};
  if (command == "mapped") return {mapped_bytes()};
  if (command == "reservations") return {cudasim_live().reservations};
  if (command == "reserved") return {cudasim_live().reserved_bytes};
  if (command == "mapped_on_host") return {cudasim_live().host_handle_bytes};
  if (command == "range") return range_around(n.at(0));
  if (command == "keeper_rounds") return {cudasim_calls("cuMemGetInfo")};
  if (command == "chunks_exported") return {cudasim_calls("cuMemExportToShareableHandle")};
  if (command == "driver_calls") return {cudasim_calls(nullptr), nvml_lists_read()};
  if (command == "nvml_used") return nvml_used();
  if (command == "nvml_used_by") return nvml_used_by(n.at(0));
  if (command == "signals") return {static_cast<uint64_t>(signals_caught)};
  if (command == "descriptors") return {descriptors().size()};

  if (command == "start") {
    MUST(cuInit(0));
    use_device(n.empty() ? 0 : static_cast<CUdevice>(n[0]));
  } else if (command == "free") {
    MUST(cuMemFree(n.at(0)));
  } else if (command == "spin") {
    static SpinFlag flag;
    MUST(Kernels().spin(flag.address(), new_stream(), n.at(0)));
  } else if (command == "unload_module") {
    MUST(cuModuleUnload(reinterpret_cast<CUmodule>(n.at(0))));
  } else if (command == "release_context") {
    MUST(cuDevicePrimaryCtxRelease(0));
  } else if (command == "slow_down_copies") {
    cudasim_delay("cuMemcpyDtoHAsync", n.at(0));
    cudasim_delay("cuMemcpyHtoDAsync", n.at(0));
  } else if (command == "check_in_exit_handler") {
    must_be_zero(std::atexit(
        [] { std::cout << has_stamp(last_stamp[0], last_stamp[1], last_stamp[2]) << std::endl; }));
  } else if (command == "release") {
    hoard().release();
  } else if (command == "stamp") {
    stamp(n.at(0), n.at(1), n.at(2));
    last_stamp = {n[0], n[1], n[2]};
  } else if (command == "close") {
    MUST(cuIpcCloseMemHandle(n.at(0)));
  } else if (command == "reset") {
    MUST(cuDevicePrimaryCtxReset(0));
  } else if (command == "slow_down_mapping") {
    cudasim_delay("cuMemCreate", n.at(0));
  } else if (command == "slow_down_release") {
    cudasim_delay("cuMemUnmap", n.at(0));
  } else if (command == "hang_in_import") {
    cudasim_block("cuMemImportFromShareableHandle");
  } else if (command == "free_in_exit_handler") {
    freed_by_handler = n.at(0);
    must_be_zero(std::atexit([] { free_and_reply(freed_by_handler); }));
  } else if (command == "free_in_destructor") {
    static_owner.block = n.at(0);
  } else if (command == "limit_descriptors") {
    const rlimit limit{n.at(0), n.at(0)};
    must_be_zero(setrlimit(RLIMIT_NOFILE, &limit));
  } else if (command == "clear_environment") {
    clear_environment();
  } else if (command == "drop_limit") {
    drop_limit();
  } else if (command == "open_own_file") {
    return {static_cast<uint64_t>(memfd_create("the program's own", 0))};
  } else if (command == "file_size") {
    return {static_cast<uint64_t>(lseek(static_cast<int>(n.at(0)), 0, SEEK_END))};
  } else if (command == "become") {
    must_be_zero(seteuid(n.at(0)));
  } else if (command == "mark_until_a_signal_handler_exits") {
    std::signal(SIGALRM, [](int) { std::exit(0); });  // NOLINT: not safe, but common
    const auto mark = reinterpret_cast<int (*)(const char*)>(dlsym(RTLD_DEFAULT, "hbmshim_mark"));
    for (ualarm(n.at(0), 0); true;) mark("busy");
  } else if (command == "catch") {
    // ThreadSanitizer's signal() leaves SA_RESTART out, and the read of the next command would fail.
    struct sigaction action {};
    action.sa_handler = [](int) { signals_caught = signals_caught + 1; };
    action.sa_flags = SA_RESTART;
    must_be_zero(sigaction(static_cast<int>(n.at(0)), &action, nullptr));
  } else if (command == "fork") {
    fork_idle_child();
  } else if (command == "exec") {
    must_be_zero(execl("/proc/self/exe", "puppet", "reply", nullptr));
  } else {
    throw CallFailed(CUDA_ERROR_NOT_FOUND, command);
  }
  return {};
}

}  // namespace
}  // namespace hbmshim::test

int main(int argc, char** /*argv*/) try {
  std::setvbuf(stdin, nullptr, _IONBF, 0);  // so that poll sees every command that has not been read
  if (argc > 1) std::cout << CUDA_SUCCESS << std::endl;  // the reply to exec
  for (std::string line; std::getline(std::cin, line); std::cout << std::endl) {
    std::istringstream words(line);
    std::string command;
    words >> command;
    std::vector<uint64_t> arguments;
    for (uint64_t number = 0; words >> number;) arguments.push_back(number);
    try {
      const auto results = hbmshim::test::obey(command, arguments);
      std::cout << CUDA_SUCCESS;
      for (const uint64_t number : results) std::cout << ' ' << number;
    } catch (const hbmshim::test::CallFailed& failure) {
      std::cout << failure.result;
    }
  }
} catch (const std::exception& error) {
  std::cerr << "puppet: " << error.what() << '\n';
  return 1;
}
