// How a program talks to its runner (harness/process.py): arguments in, `<kind> <name> <value>` lines out.
#pragma once

#include <cstdio>
#include <string>

#include "support/check.h"

namespace support {

inline std::string argument(int argc, char** argv, int index) {
  if (index >= argc) fail(std::string(argv[0]) + ": argument " + std::to_string(index) + " is missing");
  return argv[index];
}

inline void say(const std::string& line) {
  std::puts(line.c_str());
  std::fflush(stdout);
}

// Reporting a name again adds a sample to it.
inline void report(const std::string& name, double value) {
  std::printf("result %s %.17g\n", name.c_str(), value);
  std::fflush(stdout);
}

// Says `state`, then blocks until the runner sends a line or closes the pipe.
inline void pause_at(const std::string& state) {
  say(state);
  for (int next = 0; next != '\n' && next != EOF;) next = std::getchar();
}

}  // namespace support
