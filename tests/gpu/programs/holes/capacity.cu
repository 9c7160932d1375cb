// holes_capacity <checkerboard|churn>: fragments the card, and reports in bytes:
//   said_free  what cudaMemGetInfo then calls free
//   largest    the largest block
//   filled     what a fill with 20 MiB blocks adds, and `total` with the live blocks
// With a pool it then frees everything, and reports how many of `pairs` allocations were `hits`.
#include <algorithm>

#include "pool_state.h"
#include "support/churn.h"
#include "survivors.h"

using namespace holes;
using namespace support;

namespace {

constexpr std::size_t kPage = 2 * kMiB;
constexpr int kChurnCalls = 20'000;  // replaces the live blocks several times over

// Writing to the block shows that it is backed, and spoils any survivor that shares memory with it.
bool can_use(std::size_t pages) {
  void* block = try_allocate(pages * kPage);
  if (block == nullptr) return false;
  CHECK(cudaMemset(block, 255, pages * kPage));
  CHECK(both_ends_hold(block, pages * kPage, 255));
  CHECK(cudaFree(block));
  return true;
}

// From the top down, so that one request has to find all the holes.
void report_largest(Survivors& survivors, std::size_t said_free) {
  const Stopwatch watch;
  std::size_t fits = said_free / kPage;
  std::size_t too_many = fits + 1;
  for (std::size_t step = 1; fits > 0 && !can_use(fits); step *= 2) {
    too_many = fits;
    fits -= std::min(fits, step);
  }
  while (too_many - fits > 1) {
    const std::size_t pages = (fits + too_many) / 2;
    (can_use(pages) ? fits : too_many) = pages;
  }
  report("largest", fits * kPage);
  report("seconds.largest", watch.seconds());
  survivors.require_intact("the largest block");
}

void report_total(Survivors& survivors) {
  constexpr std::size_t kBytes = 20 * kMiB;
  const Stopwatch watch;
  const std::vector<void*> blocks = fill_card(kBytes);
  report("filled", blocks.size() * kBytes);
  report("total", survivors.bytes() + blocks.size() * kBytes);
  report("seconds.fill", watch.seconds());
  for (void* block : blocks) CHECK(cudaMemset(block, 255, kBytes));
  for (void* block : blocks) CHECK(cudaFree(block));
  survivors.require_intact("the fill");
}

void report_recovery(Survivors& survivors) {
  constexpr int kPairs = 1000;
  const Stopwatch watch;
  survivors.free_all();
  wait_for_whole_chunks();
  report("seconds.whole_again", watch.seconds());

  const auto pair = [bytes = card_bytes() / 4] { CHECK(cudaFree(allocate(bytes))); };
  pair();  // maps the chunks
  const std::uint64_t before = pool_state().allocations;
  report("seconds.pair", seconds_per_call(kPairs, pair));
  report("pairs", kPairs);
  report("hits", pool_state().allocations - before);
}

}  // namespace

int main(int argc, char** argv) {
  const std::string mode = argument(argc, argv, 1);
  CHECK(mode == "checkerboard" || mode == "churn");
  Survivors survivors;
  CHECK(can_use(1));  // whatever a first memset or copy takes is taken now

  const Stopwatch watch;
  if (mode == "churn") {
    survivors.keep(churn(kChurnCalls));
  } else {
    survivors.make_checkerboard(kPage);
  }
  report("seconds.fragment", watch.seconds());
  const std::size_t said_free = free_bytes();
  report("said_free", said_free);
  report("holes", hole_bytes());

  // Whichever comes first finds the chunks whole: many small requests in one mode, a large one in the other.
  if (mode == "churn") report_total(survivors);
  report_largest(survivors, said_free);
  if (mode != "churn") report_total(survivors);
  if (has_pool()) report_recovery(survivors);
}
