// The checks that make a report a gate in CI.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tracer/read/since.h"

namespace hbmshim::report {

struct Gates {
  std::optional<std::uint64_t> max_peak;  // of each process
  bool no_leak = false;
  const analysis::SinceObserver* since = nullptr;  // has the peaks, if they are not those of the whole run
};

// The values are exit statuses.
enum class Verdict : std::uint8_t { kPassed = 0, kFailed = 1, kUndecided = 2 };

struct Judgement {
  Verdict verdict = Verdict::kPassed;
  std::vector<std::string> reasons;
};

// A trace that lacks calls can fail a gate, but never pass one. Nor can a file that was left out.
Judgement judge(const analysis::Analysis& analysis, const Gates& gates);

}  // namespace hbmshim::report
