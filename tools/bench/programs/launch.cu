// launch: the host's cost of a kernel launch. Two processes differ by more than the shim adds, so this
// also alternates between the cuLaunchKernel that the program is linked to and the driver's own.
#include <dlfcn.h>

#include "support/card.h"

using namespace support;

namespace {

constexpr int kBatches = 150;
constexpr int kLaunches = 200;  // too few to fill the queue, which would time the GPU instead

using Launch = decltype(&cuLaunchKernel);

__global__ void nothing() {}

// The shim replaces dlsym as well, so the way to the driver's function starts at glibc's.
Launch drivers_own_launch() {
  void* glibc = dlopen("libdl.so.2", RTLD_NOW);
  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  CHECK(glibc != nullptr && driver != nullptr);
  for (const char* version : {"GLIBC_2.34", "GLIBC_2.17", "GLIBC_2.2.5"}) {
    if (const auto lookup = reinterpret_cast<decltype(&dlsym)>(dlvsym(glibc, "dlsym", version))) {
      return reinterpret_cast<Launch>(lookup(driver, "cuLaunchKernel"));
    }
  }
  fail("glibc's dlsym was not found");
}

template <typename Call>
void report_batch(const char* name, Call&& call) {
  const double seconds = seconds_per_call(kLaunches, call);
  CHECK(cudaGetLastError());
  CHECK(cudaDeviceSynchronize());
  report(name, seconds);
}

}  // namespace

int main() {
  settle();
  pin_this_thread();
  cudaStream_t stream = nullptr;
  cudaFunction_t function = nullptr;
  CHECK(cudaStreamCreate(&stream));
  CHECK(cudaGetFuncBySymbol(&function, reinterpret_cast<const void*>(&nothing)));
  const Launch direct = drivers_own_launch();
  CHECK(direct != nullptr);

  const auto time_entry = [&](const char* name, Launch launch) {
    report_batch(name, [&] { CHECK(launch(function, 1, 1, 1, 1, 1, 1, 0, stream, nullptr, nullptr)); });
  };
  for (int batch = 0; batch < kBatches; ++batch) {
    report_batch("runtime", [&] { nothing<<<1, 1, 0, stream>>>(); });
    // Whichever follows the runtime's batch finds colder caches, so they take turns.
    if (batch % 2 == 0) time_entry("direct", direct);
    time_entry("linked", &cuLaunchKernel);
    if (batch % 2 == 1) time_entry("direct", direct);
  }
}
