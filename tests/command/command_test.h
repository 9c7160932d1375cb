// A fixture with its own installation of the command, beside a library that does nothing.
#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <ostream>
#include <string>
#include <vector>

#include "tests/support/child_process.h"
#include "tests/unit/config/scratch_folder.h"

namespace hbmshim::test {

using Strings = std::vector<std::string>;

struct Outcome {
  int status = 0;
  std::string output;  // standard output and standard error

  bool operator==(const Outcome&) const = default;
  friend std::ostream& operator<<(std::ostream& stream, const Outcome& outcome) {
    return stream << "status " << outcome.status << " after \"" << outcome.output << '"';
  }
};

class CommandTest : public testing::Test {
 protected:
  std::string install(const char* built, const std::string& name) const {
    std::string copy = folder_.place(name);
    std::filesystem::copy_file(built, copy);
    return copy;
  }

  // Starts in the scratch folder, with none of the test's own settings or loader variables.
  ChildProcess start(const Strings& arguments, const Strings& variables = {}) const {
    // A sanitized command would refuse to start under another preload.
    Strings line = {
        "env", "-i", "-C", folder_.path(), "PATH=/usr/bin:/bin", "ASAN_OPTIONS=verify_asan_link_order=0"};
    line.insert(line.end(), variables.begin(), variables.end());
    line.push_back(command_);
    line.insert(line.end(), arguments.begin(), arguments.end());
    return ChildProcess(line, {}, ChildProcess::Stderr::kCapture);
  }

  Outcome hbmshim(const Strings& arguments, const Strings& variables = {}) const {
    ChildProcess child = start(arguments, variables);
    std::string output = child.read_rest();
    return {child.wait().value_or(-1), std::move(output)};
  }

  static Outcome printed(const std::string& lines) { return {0, lines + "\n"}; }
  static Outcome refused(const std::string& message, int status = 125) {
    return {status, "hbmshim: error: " + message + "\n"};
  }

  ScratchFolder folder_;
  std::string command_ = install(BUILT_COMMAND, "bin/hbmshim");
  std::string library_ = install(INERT_LIBRARY, "lib/libhbmshim.so");
};

}  // namespace hbmshim::test
