// Reads the runner's requests, and answers them.
#include <algorithm>
#include <iostream>
#include <iterator>
#include <optional>
#include <sstream>
#include <stdexcept>
#include <utility>

#include "peers/device.h"
#include "peers/workloads.h"
#include "support/memory.h"

namespace peers {
namespace {

using support::kKiB;
using support::kMiB;

template <typename Value>
Value read_one(std::istream& words) {
  Value value{};
  if (!(words >> value)) throw std::invalid_argument("an argument is missing");
  return value;
}

std::vector<std::size_t> read_numbers(std::istream& words) {
  std::vector<std::size_t> values(std::istream_iterator<std::size_t>(words), {});
  if (values.empty() || std::ranges::min(values) == 0)
    throw std::invalid_argument("it needs numbers above 0");
  return values;
}

Script read_script(const std::string& kind, std::istream& words) {
  if (kind == "replay") {
    std::string path;
    std::getline(words >> std::ws, path);
    return recorded_script(path);
  }
  const std::size_t number = read_numbers(words).front();
  if (kind == "pair") return pair_script(number);
  if (kind == "mixed") return churn_script(number, 8 * kMiB, number, /*seed=*/1);
  throw std::invalid_argument("there is no such workload");
}

class Server {
 public:
  explicit Server(Maker maker) : maker_(maker) {}

  Figures answer(const std::string& request) {
    std::istringstream words(request);
    const auto verb = read_one<std::string>(words);
    if (verb == "turn" && workload_ != nullptr) {
      cores_.pin_to_last();
      return workload_->take_turn();
    }
    cores_.unpin();
    workload_.reset();
    if (verb == "close") return {};

    const bool brief = read_one<std::string>(words) == "brief";
    if (verb == "weigh") {
      const auto kind = read_one<std::string>(words);
      return weigh({maker_, 0, brief}, read_script(kind, words), baseline());
    }
    if (verb != "open") throw std::invalid_argument("there is no such request");
    const Entry entry{maker_, read_one<std::size_t>(words), brief};
    workload_ = open(entry, words);
    return {};
  }

 private:
  std::unique_ptr<Workload> open(const Entry& entry, std::istream& words) const {
    const auto kind = read_one<std::string>(words);
    if (kind == "launch") return solo_with_launches(entry, read_numbers(words).front());
    if (kind == "busy") return busy(entry, read_numbers(words).front());
    if (kind != "threads" && kind != "varied") return solo(entry, read_script(kind, words));

    const std::vector<std::size_t> counts = read_numbers(words);
    std::vector<Script> scripts;
    for (std::size_t seed = 1; seed <= std::ranges::max(counts); ++seed) {
      scripts.push_back(kind == "threads" ? pair_script(4 * kKiB)
                                          : churn_script(/*live=*/48, 4 * kMiB, /*replacements=*/1024, seed));
    }
    return crowd(entry, std::move(scripts), counts, cores_);
  }

  // Read once, so that what a peer fails to give back counts against it.
  std::size_t baseline() {
    if (!baseline_) {
      const Stream stream;
      baseline_ = used_bytes();
    }
    return *baseline_;
  }

  const Maker maker_;
  const support::Cores cores_;
  std::optional<std::size_t> baseline_;
  std::unique_ptr<Workload> workload_;
};

// As the program is told, which under a limit is the limit.
std::size_t card_as_shown() {
  std::size_t free = 0;
  std::size_t total = 0;
  CHECK(cuMemGetInfo(&free, &total));
  return total;
}

}  // namespace

void run(Maker maker) {
  enter_primary_context();
  support::report("card", card_as_shown());
  support::say("done");

  Server server(maker);
  for (std::string request; std::getline(std::cin, request);) {
    try {
      // Only now, since printing wakes the runner.
      for (const auto& [name, value] : server.answer(request)) support::report(name, value);
    } catch (const std::exception& error) {
      const std::string reason = error.what();  // PyTorch adds a stack, which would bury it
      support::fail(request + ": " + reason.substr(0, reason.find('\n')));
    }
    support::say("done");
  }
}

}  // namespace peers
