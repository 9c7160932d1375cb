// differential_player --seed N --steps N
//
// Prints a line for each step, and then how often each kind of step was accepted and refused. The output must
// be the same with and without the shim.
#include <charconv>
#include <iostream>
#include <optional>
#include <string_view>

#include "tests/contract/player/player.h"

namespace hbmshim::test {
namespace {

struct Options {
  uint64_t seed = 1;
  uint64_t steps = 1000;
};

std::optional<Options> parse(std::span<char*> arguments) {
  Options options;
  if (arguments.size() % 2 != 0) return std::nullopt;
  for (size_t i = 0; i < arguments.size(); i += 2) {
    const std::string_view name = arguments[i];
    const std::string_view text = arguments[i + 1];
    if (name != "--seed" && name != "--steps") return std::nullopt;
    const char* end = text.data() + text.size();
    const auto parsed = std::from_chars(text.data(), end, name == "--seed" ? options.seed : options.steps);
    if (parsed.ec != std::errc() || parsed.ptr != end) return std::nullopt;
  }
  return options;
}

void play(const Options& options) {
  struct Tally {
    size_t accepted = 0;
    size_t refused = 0;
  };
  const auto kinds = Player::kinds();
  std::vector<Tally> tallies(kinds.size());
  Player player(options.seed);
  for (uint64_t number = 1; number <= options.steps; ++number) {
    const Player::Step step = player.step();
    ++(step.refused ? tallies[step.kind].refused : tallies[step.kind].accepted);
    // Flushed, so that a hang or a crash shows where it happened.
    std::cout << number << ' ' << kinds[step.kind].name << step.text << std::endl;
  }
  player.finish();
  for (size_t kind = 0; kind < kinds.size(); ++kind) {
    std::cout << "total " << kinds[kind].name << " accepted=" << tallies[kind].accepted
              << " refused=" << tallies[kind].refused << '\n';
  }
}

}  // namespace
}  // namespace hbmshim::test

int main(int argc, char** argv) try {
  namespace test = hbmshim::test;
  if (argc > 1 && argv[1] == test::Partner::kArgument) return test::Partner::serve();
  const auto options = test::parse({argv + 1, argv + argc});
  if (!options) {
    std::cerr << "usage: differential_player [--seed N] [--steps N]\n";
    return 2;
  }
  test::play(*options);
  return 0;
} catch (const std::exception& error) {
  std::cerr << "differential_player: " << error.what() << '\n';
  return 1;
}
