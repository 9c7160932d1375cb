// launch: the host's cost of a kernel launch. Two processes differ by more than the shim adds, so this
// also alternates between the cuLaunchKernel that the program is linked to and the driver's own.
#include "support/card.h"
#include "support/real_symbol.h"

using namespace support;

namespace {

constexpr int kBatches = 150;
constexpr int kLaunches = 200;  // too few to fill the queue, which would time the GPU instead

using Launch = decltype(&cuLaunchKernel);

__global__ void nothing() {}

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
  const Launch direct = real_symbol<decltype(cuLaunchKernel)>("libcuda.so.1", "cuLaunchKernel");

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
