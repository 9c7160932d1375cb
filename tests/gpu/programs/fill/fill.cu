// fill <limit> <baseline> <route>...: allocates by each route in turn until it is refused, halving the size
// after each refusal. It then frees everything, and does the same by another route, as `<route>.then`.
// `baseline` is what the idle card holds. For each fill it reports:
//   .granted  the blocks that it got, at the least that the driver takes for them
//   .held     what the card held for the process at the end, plus its managed memory
//   .peak     the most of that after any call
#include <unistd.h>

#include <atomic>
#include <map>
#include <thread>

#include "plain_routes.h"
#include "stream_routes.h"

using namespace fill;
using namespace support;

namespace {

constexpr std::size_t kLargest = 256 * kMiB;
constexpr std::size_t kOdd = kMiB + 512;
constexpr std::size_t kSmall = 523'000;        // four nearly fill a page of the driver's
constexpr std::size_t kGraphStep = 32 * kMiB;  // the driver takes no less for a graph
constexpr unsigned kGiveUpSeconds = 8;

struct Route {
  std::function<bool(Tally&, std::size_t)> take;
  std::size_t largest = kLargest;
  std::size_t smallest = kPage;
};

const std::map<std::string, Route> kRoutes{
    {"malloc", {by_malloc}},
    {"malloc_odd", {by_malloc, kOdd, kOdd}},
    {"malloc_small", {by_malloc, kSmall, kSmall / 4}},
    {"pitched", {by_pitch}},
    {"managed", {by_managed}},
    {"array", {by_array}},
    {"array_odd", {by_array, kMiB, kMiB}},
    {"mipmap", {by_mipmap}},
    {"handle", {by_handle}},
    {"mapping", {by_mapping}},
    {"default_pool", {by_default_pool}},
    {"default_pool_odd", {by_default_pool, kOdd, kOdd}},
    {"per_thread_stream", {by_per_thread_stream}},
    {"captured_graph", {by_captured_graph, kLargest, kGraphStep}},
    {"graph_node", {by_graph_node, kLargest, kGraphStep}},
};

class Filler {
 public:
  Filler(const Card& card, std::size_t baseline, std::size_t limit) : tally_(card, baseline), limit_(limit) {}

  // Returns what was granted.
  std::size_t run(const std::string& route, const std::string& name) {
    if (route == "all_at_once") {
      all_at_once();
    } else if (route == "explicit_pool") {
      exhaust(explicit_pool());
    } else if (route == "beside_kept_pool") {
      leave_kept_pool();
      exhaust(kRoutes.at("malloc"));
    } else {
      CHECK(kRoutes.count(route) == 1);
      exhaust(kRoutes.at(route));
    }
    report(name + ".granted", tally_.granted());
    report(name + ".held", tally_.sample());
    report(name + ".peak", tally_.peak());
    pause_at("full");
    tally_.free_all();
    return tally_.granted();
  }

 private:
  void exhaust(const Route& route, std::size_t largest = kLargest) {
    for (std::size_t bytes = std::min(route.largest, largest); bytes >= route.smallest; bytes /= 2) {
      do {
        // The context takes more than the largest block, so a working limit refuses before this.
        if (tally_.granted() + bytes > limit_) {
          fail("not refused after " + std::to_string(tally_.granted() / kMiB) + " MiB; the card holds " +
               std::to_string(static_cast<long>(tally_.sample() / kMiB)) + " MiB");
        }
      } while (route.take(tally_, bytes));
    }
  }

  Route explicit_pool() {
    const cudaMemPool_t pool = make_keeping_pool(tally_);
    return {[pool](Tally& tally, std::size_t bytes) { return by_pool(tally, bytes, pool); }};
  }

  void leave_kept_pool() {
    void* block = nullptr;
    CHECK(
        tally_.passes(cudaMallocFromPoolAsync(&block, limit_ / 2, make_keeping_pool(tally_), own_stream())));
    CHECK(cudaFreeAsync(block, own_stream()));
    CHECK(cudaStreamSynchronize(own_stream()));
  }

  void all_at_once() {
    std::vector<Route> routes{explicit_pool()};
    for (const auto& entry : kRoutes) routes.push_back(entry.second);
    // Streams are made before the start, as they need memory too. Blocks are small enough for all to get
    // some.
    std::atomic<std::size_t> ready = 0;
    std::vector<std::thread> threads;
    for (const Route& route : routes) {
      threads.emplace_back([&, route] {
        CHECK(cudaSetDevice(0));
        own_stream();
        CHECK(cudaStreamSynchronize(cudaStreamPerThread));
        for (++ready; ready < routes.size();) std::this_thread::yield();
        exhaust(route, kGraphStep);
      });
    }
    for (std::thread& thread : threads) thread.join();
    // A thread may have been refused over room that another had claimed and then did not need.
    exhaust(kRoutes.at("malloc"), kGraphStep);
  }

  Tally tally_;
  const std::size_t limit_;
};

void report_card_sizes() {
  cudaDeviceProp properties{};
  std::size_t total = 0;
  CHECK(cudaGetDeviceProperties(&properties, 0));
  CHECK(cuDeviceTotalMem(&total, 0));
  report("cudaMemGetInfo", card_bytes());
  report("cudaGetDeviceProperties", properties.totalGlobalMem);
  report("cuDeviceTotalMem", total);
}

}  // namespace

int main(int argc, char** argv) {
  const std::size_t limit = std::stoull(argument(argc, argv, 1));
  const std::size_t baseline = std::stoull(argument(argc, argv, 2));
  const Card card;
  CHECK(card.memory().total > limit);
  CHECK(cudaSetDevice(0));
  own_stream();
  report("context", Tally(card, baseline).sample());
  report_card_sizes();
  settle(card);

  for (int i = 3; i < argc; ++i) {
    const std::string route = argv[i];
    const bool from_pool = route.find("malloc") == 0 || route == "pitched" || route == "beside_kept_pool";
    alarm(kGiveUpSeconds);
    Filler(card, baseline, limit).run(route, route);
    // Lost room would be blamed on each later route, so those are left to a new process.
    const std::size_t again =
        Filler(card, baseline, limit).run(from_pool ? "handle" : "malloc", route + ".then");
    if (again < limit / 4 * 3) fail("only " + std::to_string(again / kMiB) + " MiB came back after " + route);
    say("finished " + route);
  }
}
