// overshoot <stack|module>: lets the pool map its limit and, at the runner's word, makes the driver take
// memory unasked. It then makes no call until the next word, so any cure is the shim's own.
#include "large_module.h"
#include "support/card.h"
#include "support/large_stack.h"

using namespace support;

int main(int argc, char** argv) {
  const std::string cause = argument(argc, argv, 1);
  CHECK(cause == "stack" || cause == "module");
  settle();
  const double free_before = free_bytes();
  pause_at("ready");

  const Stopwatch watch;
  if (cause == "stack") {
    use_stack<16 * kKiB>();
  } else {
    use_large_module();
  }
  report("call", watch.seconds());
  pause_at("done");
  report("taken", free_before - free_bytes());
}
