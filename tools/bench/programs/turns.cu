// turns <bytes>...: for each line from the runner, one sample of a few milliseconds of each of these:
//   runtime, linked, direct  a launch by <<<>>>, by cuLaunchKernel as linked, and by the driver's own
//   malloc.<bytes>           a cudaMalloc and its cudaFree
//   async.<bytes>            a cudaMallocAsync and its cudaFreeAsync
// A machine's speed drifts within seconds, so contenders have to take short turns on one core.
#include <algorithm>
#include <functional>
#include <iostream>
#include <utility>

#include "support/async_pair.h"
#include "support/memory.h"
#include "support/real_symbol.h"
#include "support/timing.h"

using namespace support;

namespace {

constexpr int kLaunches = 200;  // too few to fill the queue, which would time the GPU instead
constexpr double kPairSeconds = 3e-4;

__global__ void nothing() {}

struct Batch {
  std::string name;
  int calls;
  std::function<void()> call;
  double seconds = 0;

  double time() const {
    const double each = seconds_per_call(calls, call);
    CHECK(cudaGetLastError());
    CHECK(cudaDeviceSynchronize());
    return each;
  }
};

Batch pairs_of(const std::string& name, std::function<void()> pair) {
  Batch batch{name, 10, std::move(pair)};
  batch.time();
  batch.calls = std::max(3, static_cast<int>(kPairSeconds / batch.time()));
  return batch;
}

// The other contenders have had the core and the GPU, so the first pass is a warm-up. The next two run in
// opposite orders, since each batch finds the caches as the one before has left them.
void take_turn(std::vector<Batch>& batches) {
  for (const Batch& batch : batches) batch.time();
  for (Batch& batch : batches) batch.seconds = batch.time();
  std::reverse(batches.begin(), batches.end());
  for (Batch& batch : batches) batch.seconds += batch.time();
}

}  // namespace

int main(int argc, char** argv) {
  pause_at("ready");
  // Without a live neighbour, the driver would map and unmap 2 MiB for each small block.
  allocate(1);
  cudaStream_t stream = nullptr;
  cudaFunction_t function = nullptr;
  CHECK(cudaStreamCreate(&stream));
  CHECK(cudaGetFuncBySymbol(&function, reinterpret_cast<const void*>(&nothing)));
  const auto launch_by = [&](decltype(&cuLaunchKernel) launch) {
    return [=] { CHECK(launch(function, 1, 1, 1, 1, 1, 1, 0, stream, nullptr, nullptr)); };
  };
  const auto direct = real_symbol<decltype(cuLaunchKernel)>("libcuda.so.1", "cuLaunchKernel");
  std::vector<Batch> launches{
      {"linked", kLaunches, launch_by(&cuLaunchKernel)},
      {"runtime", kLaunches, [stream] { nothing<<<1, 1, 0, stream>>>(); }},
      {"direct", kLaunches, launch_by(direct)},
  };
  std::vector<Batch> pairs;
  if (argc > 1) keep_async_pool_warm();
  for (int i = 1; i < argc; ++i) {
    const std::size_t bytes = std::stoull(argv[i]);
    pairs.push_back(pairs_of("malloc." + std::to_string(bytes), [=] { CHECK(cudaFree(allocate(bytes))); }));
    pairs.push_back(pairs_of("async." + std::to_string(bytes), [=] { async_pair(bytes, stream); }));
  }

  const std::size_t card = card_bytes();
  pin_this_thread();
  say("done");
  for (std::string line; std::getline(std::cin, line);) {
    take_turn(launches);
    take_turn(pairs);
    for (const auto* batches : {&launches, &pairs}) {
      for (const Batch& batch : *batches) report(batch.name, batch.seconds / 2);
    }
    report("card", card);
    say("done");
  }
}
