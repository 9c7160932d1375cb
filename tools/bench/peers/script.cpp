#include "peers/script.h"

#include <algorithm>
#include <optional>

#include "support/log_uniform.h"
#include "tracer/format/records.h"
#include "tracer/read/trace_file.h"

namespace peers {
namespace {

namespace analysis = hbmshim::analysis;
namespace trace = hbmshim::trace;

Call free_of(const Call& allocation) { return {allocation.block, 0}; }

bool is_plain(trace::Route route) {
  return route == trace::Route::kPool || route == trace::Route::kDriver || route == trace::Route::kSpill;
}

}  // namespace

Script pair_script(std::size_t bytes) {
  return {.setup = {{kNeighbour, 4}}, .lap = {{0, bytes}, {0, 0}}, .blocks = 2, .batch = 400};
}

Script churn_script(std::size_t live, std::size_t largest, std::size_t replacements, std::size_t seed) {
  constexpr std::size_t kSmallest = 256;
  std::mt19937_64 random(seed);
  const auto draw = [&](std::size_t block) {
    return Call{block, support::log_uniform(random, kSmallest, largest)};
  };
  Script script{.blocks = live, .batch = 4000};
  for (std::size_t block = 0; block < live; ++block) script.setup.push_back(draw(block));
  for (std::size_t count = 0; count < replacements; ++count) {
    const Call replacement = draw(random() % live);
    script.lap.push_back(free_of(replacement));
    script.lap.push_back(replacement);
  }
  return script;
}

Script recorded_script(const std::string& path) {
  Script script;
  std::vector<std::optional<Call>> alive;  // one for each allocation of any route, as a free counts them all
  analysis::TraceFile file(path);
  file.check_sum();
  for (trace::RawRecord record; file.next(record);) {
    if (record.tag == trace::Allocation::kTag) {
      const auto allocation = trace::decode<trace::Allocation>(record);
      std::optional<Call>& call = alive.emplace_back();
      if (!is_plain(allocation.route)) continue;
      call = Call{script.blocks++, std::max<std::size_t>(allocation.requested, 1)};
      script.lap.push_back(*call);
    } else if (record.tag == trace::Free::kTag) {
      const auto free = trace::decode<trace::Free>(record);
      if (free.age >= alive.size()) throw trace::TraceError("a free comes before its allocation");
      std::optional<Call>& call = alive[alive.size() - 1 - free.age];
      if (!call || free.cause != trace::FreeCause::kCall) continue;
      script.lap.push_back(free_of(*call));
      call.reset();
    }
  }
  if (script.lap.empty()) throw trace::TraceError("it has no cudaMalloc");
  for (const std::optional<Call>& call : alive) {
    if (call) script.lap.push_back(free_of(*call));
  }
  // The parts of a program differ, so only a whole lap is like another.
  script.batch = script.step = script.lap.size();
  return script;
}

}  // namespace peers
