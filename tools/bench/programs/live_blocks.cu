// live_blocks <smallest> <largest> <count>...: the cost of a pair and the host memory a block takes, as
// the number of live blocks rises through the counts.
#include <unistd.h>

#include <fstream>

#include "support/card.h"
#include "support/log_uniform.h"

using namespace support;

namespace {

double resident_bytes() {
  double virtual_pages = 0;
  double resident_pages = 0;
  std::ifstream statm("/proc/self/statm");
  statm >> virtual_pages >> resident_pages;
  CHECK(statm.good());
  return resident_pages * sysconf(_SC_PAGESIZE);
}

}  // namespace

int main(int argc, char** argv) {
  const std::size_t smallest = std::stoull(argument(argc, argv, 1));
  const std::size_t largest = std::stoull(argument(argc, argv, 2));
  std::vector<std::size_t> counts{std::stoull(argument(argc, argv, 3))};
  for (int i = 4; i < argc; ++i) counts.push_back(std::stoull(argv[i]));

  // Written now, so that the list itself is resident before the first reading.
  std::vector<void*> blocks(counts.back(), &counts);
  std::mt19937_64 random(1);
  settle();
  pin_this_thread();

  const double resident_before = resident_bytes();
  std::size_t live = 0;
  for (const std::size_t count : counts) {
    while (live < count) blocks.at(live++) = allocate(log_uniform(random, smallest, largest));
    const std::string suffix = "." + std::to_string(count);
    report("host_bytes" + suffix, (resident_bytes() - resident_before) / count);
    report_batches("pair" + suffix, [&] { CHECK(cudaFree(allocate(smallest))); });
    if (smallest != largest) continue;
    // One size would come from a thread cache, which never looks at the other blocks.
    std::size_t turn = 0;
    report_batches("alternating" + suffix, [&] { CHECK(cudaFree(allocate(smallest << (++turn % 2)))); });
    report_batches("replace" + suffix, [&] {
      void*& block = blocks[random() % live];
      CHECK(cudaFree(block));
      block = allocate(smallest);
    });
  }
}
