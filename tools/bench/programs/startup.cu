// What opening the pool costs, with the context made beforehand.
//   startup first <bytes>       the time of the first allocation
//   startup mapping <bytes>     that, and how much is mapped afterwards, and how soon
//   startup launches <seconds>  launch-and-wait latency in that window after the first allocation
#include <algorithm>

#include "support/card.h"

using namespace support;

namespace {

__global__ void nothing() {}

void launch_and_wait() {
  nothing<<<1, 1>>>();
  CHECK(cudaGetLastError());
  CHECK(cudaStreamSynchronize(nullptr));
}

void time_first_allocation(std::size_t bytes, bool follow_mapping) {
  const Card card;
  const double free_before = card.memory().free;
  const Stopwatch watch;
  allocate(bytes);
  report("first", watch.seconds());
  if (!follow_mapping) return;
  report("mapping", card.wait_until_steady(watch));
  report("free_before", free_before);
  report("mapped", free_before - card.memory().free);
}

void time_launches(double window_seconds) {
  std::vector<double> latencies;
  latencies.reserve(1 << 20);
  seconds_per_call(1000, launch_and_wait);
  allocate(1);
  for (const Stopwatch window; latencies.empty() || window.seconds() < window_seconds;) {
    latencies.push_back(seconds_per_call(1, launch_and_wait));
  }
  std::sort(latencies.begin(), latencies.end());
  report("median", latencies[latencies.size() / 2]);
  report("p99", latencies[latencies.size() * 99 / 100]);
  report("max", latencies.back());
  report("count", latencies.size());
}

}  // namespace

int main(int argc, char** argv) {
  const std::string mode = argument(argc, argv, 1);
  const Stopwatch watch;
  CHECK(cudaFree(nullptr));
  report("context", watch.seconds());

  if (mode == "first" || mode == "mapping") {
    time_first_allocation(std::stoull(argument(argc, argv, 2)), mode == "mapping");
  } else if (mode == "launches") {
    time_launches(std::stod(argument(argc, argv, 2)));
  } else {
    fail("unknown mode " + mode);
  }
}
