// Sums the usages of one or many processes by call site.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "tracer/read/summary.h"

namespace hbmshim::analysis {

// kOutsideCaches is kDevice without the segments of caches that report their tensors.
enum class Memory : std::uint8_t { kDevice, kHost, kOutsideCaches };
// What to sort by. A site where it is 0 is left out, but for kBytes one with empty blocks stays.
enum class Order : std::uint8_t { kBytes, kBlocks, kSpilled };

struct RankedStack {
  StackId stack = 0;
  Amount amount;
};

struct RankedSite {
  SiteId site = 0;
  Amount amount;
  std::vector<trace::Route> routes;
  std::vector<RankedStack> stacks;  // largest first; never empty
};

class SiteSums {
 public:
  explicit SiteSums(const Stacks& stacks, Order order = Order::kBytes) : stacks_(stacks), order_(order) {}

  void add(const Usage& usage, const Amount& amount);
  // Largest first.
  [[nodiscard]] std::vector<RankedSite> ranked() const;

 private:
  struct Sum {
    std::map<StackId, Amount> stacks;
    std::vector<trace::Route> routes;
  };

  const Stacks& stacks_;
  Order order_;
  std::map<SiteId, Sum> sums_;
};

// Largest first. `measure` is, for example, &Usage::at_peak.
std::vector<RankedSite> rank_sites(const Stacks& stacks, std::span<const ProcessSummary> processes,
                                   Amount Usage::*measure, Memory memory = Memory::kDevice,
                                   Order order = Order::kBytes);

// The same by calling library, in bytes as requested.
std::vector<Share> rank_libraries(const Stacks& stacks, std::span<const ProcessSummary> processes,
                                  Amount Usage::*measure);

// Sums, except for peak_bytes: ranks do not share a card or a clock, so it is the largest of any one process.
Totals totals_of(std::span<const ProcessSummary> processes, Memory memory = Memory::kDevice);

}  // namespace hbmshim::analysis
