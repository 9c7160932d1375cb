// neighbour <role> <bytes>: one of many processes on a card.
//   idle   allocates, and then does nothing
//   wait   makes its context, and allocates after a pause
//   pairs  for each line from the runner, times cudaMalloc and cudaFree for a second
#include <algorithm>
#include <iostream>
#include <vector>

#include "support/memory.h"
#include "support/timing.h"

using namespace support;

namespace {

void time_pairs(std::size_t bytes) {
  std::vector<double> times;
  for (const Stopwatch turn; turn.seconds() < 1;)
    times.push_back(seconds_per_call(1, [bytes] { CHECK(cudaFree(allocate(bytes))); }));
  std::sort(times.begin(), times.end());
  report("median", times[times.size() / 2]);
  report("p99", times[times.size() * 99 / 100]);
}

}  // namespace

int main(int argc, char** argv) {
  const std::string role = argument(argc, argv, 1);
  const std::size_t bytes = std::stoull(argument(argc, argv, 2));
  CHECK(cudaFree(nullptr));
  if (role == "idle") allocate(bytes);
  if (role == "pairs") {
    say("ready");
    std::string line;
    for (int turn = 1; std::getline(std::cin, line); ++turn) {
      time_pairs(bytes);
      say("turn " + std::to_string(turn));
    }
    return 0;
  }
  pause_at("ready");
  if (role == "wait") allocate(bytes);
}
