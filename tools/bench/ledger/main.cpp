// Times the ledger's calls beside up to 255 other processes, in the default runtime folder. Needs no card.
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <vector>

#include "shim/base/function_ref.h"
#include "shim/base/units.h"
#include "shim/ledger/ledger.h"

namespace hbmshim::ledger {
namespace {

constexpr int kJoins = 200;
constexpr int kCalls = 2000;
constexpr std::uint64_t kLimit = 64 * kGiB;

[[noreturn]] void give_up(const std::string& reason) {
  std::fprintf(stderr, "error: %s\n", reason.c_str());
  _exit(1);
}

std::unique_ptr<Ledger> join(const std::string& group) {
  const Card card = {
      .uuid = "00000000-0000-0000-0000-000000000000", .card_bytes = 80 * kGiB, .limit = kLimit};
  std::string why_not;
  std::unique_ptr<Ledger> ledger = Ledger::join(Home(), group, {card}, why_not);
  if (!ledger) give_up(why_not);
  return ledger;
}

double microseconds(FunctionRef<void()> work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
}

void print_times(const char* what, int others, int count, FunctionRef<double()> measure) {
  std::vector<double> times(count);
  for (double& time : times) time = measure();
  std::sort(times.begin(), times.end());
  std::printf("%-20s %6d %10.1f %10.1f\n", what, others, times[count / 2], times[count * 9 / 10]);
}

// Returns how long a new process took to join. If `stay` is a pipe, the process stays until that is closed.
double join_in_child(const std::string& group, const std::array<int, 2>* stay) {
  std::array<int, 2> result{};
  double time = 0;
  if (pipe(result.data()) != 0) give_up("no pipe");
  const pid_t child = fork();
  if (child == 0) {
    std::unique_ptr<Ledger> ledger;
    time = microseconds([&] { ledger = join(group); });
    ledger->set(0, kMiB);
    if (write(result[1], &time, sizeof time) < 0 || stay == nullptr) _exit(0);
    close((*stay)[1]);
    _exit(static_cast<int>(read((*stay)[0], &time, 1)));
  }
  close(result[1]);
  if (read(result[0], &time, sizeof time) != sizeof time) give_up("a process did not join");
  close(result[0]);
  if (stay == nullptr) waitpid(child, nullptr, 0);
  return time;
}

void time_calls(const std::string& group, int others) {
  print_times("join", others, kJoins, [&] { return join_in_child(group, nullptr); });
  const std::unique_ptr<Ledger> ledger = join(group);
  print_times("try_raise, granted", others, kCalls, [&] {
    ledger->set(0, 0);
    return microseconds([&] { ledger->try_raise(0, kGiB); });
  });
  print_times("try_raise, refused", others, kCalls,
              [&] { return microseconds([&] { ledger->try_raise(0, kLimit + 1); }); });
  print_times("balance", others, kCalls, [&] { return microseconds([&] { ledger->balance(0); }); });
}

void run() {
  const std::string group = "ledger-bench-" + std::to_string(getpid());
  std::array<int, 2> stay{};
  if (pipe(stay.data()) != 0) give_up("no pipe");
  std::printf("%-20s %6s %10s %10s\n", "call", "others", "median us", "90% us");
  int members = 0;
  for (const int others : {0, 1, 100, 255}) {
    for (; members < others; ++members) join_in_child(group, &stay);
    time_calls(group, others);
  }
  close(stay[1]);
  for (; members > 0; --members) wait(nullptr);
  sweep("");
}

}  // namespace
}  // namespace hbmshim::ledger

int main() { hbmshim::ledger::run(); }
