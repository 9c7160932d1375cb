#include "tests/soak/worker/output.h"

#include <unistd.h>

#include <mutex>

namespace hbmshim::test::soak {
namespace {

std::mutex counts_mutex;
Figures& counts = *new Figures;  // never destroyed: a forked child may exit with it in the middle of a change

}  // namespace

// Unbuffered, so that a kill loses nothing and a forked child repeats nothing.
void say(const std::string& line) {
  const std::string text = line + '\n';
  if (write(STDOUT_FILENO, text.data(), text.size()) < 0) _exit(1);
}

void say(std::string line, const Figures& figures) {
  for (const auto& [name, value] : figures) line.append(" ").append(name).append("=" + std::to_string(value));
  say(line);
}

void complain(const std::string& what) { say("failure " + what); }

void count(std::string_view event, uint64_t times) {
  const std::lock_guard lock(counts_mutex);
  counts[event] += times;
}

void say_counts() {
  const std::lock_guard lock(counts_mutex);
  say("counts", counts);
}

}  // namespace hbmshim::test::soak
