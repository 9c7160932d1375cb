// One process of the soak. It takes the arguments NAME=VALUE, and then commands on standard input, each of
// which it confirms with "done":
//
//   work      starts the threads
//   rest      stops them, and gives everything back
//   vitals    says what the process holds, once it has trimmed the pool
//   renew     after a rest, ends the context and makes another
//   leave     rests, ends the context and exits
//   abandon   stops the threads, and exits with all its memory
#include <poll.h>
#include <unistd.h>

#include <map>
#include <memory>

#include "tests/soak/worker/crew.h"
#include "tests/soak/worker/forks.h"
#include "tests/soak/worker/output.h"
#include "tests/soak/worker/vitals.h"

namespace hbmshim::test::soak {
namespace {

constexpr int kTickMilliseconds = 50;

using Arguments = std::map<std::string, std::string>;

class Worker {
 public:
  explicit Worker(Arguments arguments) : arguments_(std::move(arguments)), dice_(number("seed")) {
    workshop_.lane_bytes = number("bytes") / number("lanes");
    workshop_.offers = arguments_.at("offers");
    workshop_.mortal = number("mortal") != 0;
    workshop_.patience = std::chrono::seconds(number("patience"));
    allow_managed(number("managed"));
    if (number("faults") != 0) saboteur_.emplace(dice_.word());
    NEED(cuInit(0));
    hire();
    if (!workshop_.mortal && hbmshim_api_version() != 0) swap_once();
    if (number("lingerer") != 0) fork_lingerer();
  }

  // False once it is time to exit.
  bool obey(const std::string& command) {
    working_ = command == "work";
    if (saboteur_) saboteur_->pause();
    crew_->stop();
    if (working_) keep_ahead(SIZE_MAX);
    if (working_) crew_->start();
    if (command == "rest" || command == "leave") crew_->release_all();
    if (command == "renew" || command == "leave") crew_->close();
    if (command == "renew") hire();
    if (command == "vitals") {
      keep_ahead(0);
      say("vitals", vitals());
    }
    say_counts();
    say("done");
    return command != "leave" && command != "abandon";
  }

  void tick() {
    if (!working_) return;
    if (saboteur_) saboteur_->tick();
    crew_->watch();
    hbmshim_stats stats{};
    if (hbmshim_get_stats(0, &stats, sizeof stats) == HBMSHIM_SUCCESS && stats.spilled_bytes > 0)
      count("spills_seen");
    say_counts();
  }

 private:
  [[nodiscard]] uint64_t number(const char* name) const { return std::stoull(arguments_.at(name)); }

  void hire() { crew_ = std::make_unique<Crew>(workshop_, number("lanes"), dice_.word()); }

  // The threads and buffers that stay after the first time would look like growth later.
  static void swap_once() {
    CUdeviceptr block = 0;
    NEED(cuMemAlloc(&block, 16 << 20));
    stamp(block, 16 << 20, 1);
    hbmshim_swap_out();
    if (!has_stamp(block, 16 << 20, 1)) complain("a block has not survived a swap");
    NEED(cuMemFree(block));
  }

  static void keep_ahead(size_t bytes) {
    if (hbmshim_api_version() != 0) NEED(hbmshim_trim(0, bytes, nullptr));
  }

  Arguments arguments_;
  Dice dice_;
  Workshop workshop_;
  std::optional<Saboteur> saboteur_;
  std::unique_ptr<Crew> crew_;
  bool working_ = false;
};

std::string next_command(Worker& worker) {
  for (pollfd input{STDIN_FILENO, POLLIN, 0}; poll(&input, 1, kTickMilliseconds) <= 0;) worker.tick();
  std::string command;
  for (char letter = 0; read(STDIN_FILENO, &letter, 1) == 1; command += letter) {
    if (letter == '\n') return command;
  }
  _exit(1);  // the conductor is gone
}

}  // namespace
}  // namespace hbmshim::test::soak

int main(int count, char** words) {
  using namespace hbmshim::test::soak;
  Arguments arguments;
  for (const std::string word : std::span(words + 1, count - 1)) {
    if (word == "--nothing") return 0;
    arguments[word.substr(0, word.find('='))] = word.substr(word.find('=') + 1);
  }
  or_give_up([&] {
    // Never destroyed: its threads may be running when an error unwinds this one.
    static auto* const kWorker = new Worker(arguments);
    while (kWorker->obey(next_command(*kWorker))) {
    }
  });
  return 0;
}
