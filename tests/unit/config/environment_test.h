// A fixture for the tests of everything that reads variables.
#pragma once

#include <gtest/gtest.h>
#include <unistd.h>

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "shim/config/settings.h"
#include "tests/unit/config/scratch_folder.h"

namespace hbmshim::config {

constexpr std::uint64_t gibibytes(std::uint64_t count) { return count << 30; }

inline Limit on_every_device(std::uint64_t bytes) { return {{{.bytes = bytes}}}; }

inline Limit from_hami(std::uint64_t bytes) { return {{{.bytes = bytes}}, true}; }

// Gives each test an environment of its own, which starts empty.
class EnvironmentTest : public testing::Test {
 protected:
  using Strings = std::vector<std::string>;

  void SetUp() override { use_environment({}); }
  void TearDown() override { environ = original_; }

  void use_environment(Strings entries) {
    entries_ = std::move(entries);
    pointers_.clear();
    for (std::string& entry : entries_) pointers_.push_back(entry.data());
    pointers_.push_back(nullptr);
    environ = pointers_.data();
  }

  Loaded load_with(Strings entries) {
    use_environment(std::move(entries));
    return load_with_system_file(folder_.place("system.conf"));
  }

  test::ScratchFolder folder_;

 private:
  char** original_ = environ;
  Strings entries_;
  std::vector<char*> pointers_;
};

}  // namespace hbmshim::config
