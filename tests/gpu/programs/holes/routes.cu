// holes_routes <block bytes> <route>...: for each route in turn, fills the card or the limit, frees every
// second block, and then needs much of that room by the route. For `others` it pauses instead.
// It reports `<route>.said_free`, the `.holes` in that, and at the end `.holes_left` and `.seconds`.
#include <functional>
#include <map>

#include "../other_routes.h"
#include "pool_state.h"
#include "programs/large_module.h"
#include "support/large_stack.h"
#include "survivors.h"

using namespace holes;
using namespace support;

int main(int argc, char** argv) {
  const std::size_t block_bytes = std::stoull(argument(argc, argv, 1));
  Survivors survivors;
  const cudaStream_t stream = make_stream(cudaStreamNonBlocking);

  const std::size_t fifth = card_bytes() / 5 / (2 * kMiB) * (2 * kMiB);
  const std::map<std::string, std::function<void()>> routes{
      {"mem_create", [&] { use_mem_create(2 * fifth); }},
      {"malloc_async", [&] { use_malloc_async(2 * fifth); }},
      {"graph", [&] { use_graph_allocation(2 * fifth, stream); }},
      {"array", [&] { use_array(fifth); }},
      {"others", [] { pause_at("fragmented"); }},
      {"module", use_large_module},
      {"stack", use_stack<64 * kKiB>},  // keeps its memory and a block, so it has to come last
  };
  for (int i = 2; i < argc; ++i) {
    const std::string route = argv[i];
    CHECK(routes.count(route) == 1);
    survivors.free_all();
    wait_for_whole_chunks();
    survivors.make_checkerboard(block_bytes);
    report(route + ".said_free", free_bytes());
    report(route + ".holes", hole_bytes());

    const Stopwatch watch;
    routes.at(route)();
    CHECK(cudaDeviceSynchronize());
    const double seconds = watch.seconds();
    survivors.require_intact(route);
    report(route + ".holes_left", hole_bytes());
    report(route + ".seconds", seconds);
  }
}
