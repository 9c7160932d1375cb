// A fixture that puts traces in a folder, and gives them to the analysis or to the command.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <fstream>
#include <iterator>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "shim/base/units.h"
#include "tests/support/child_process.h"
#include "tests/trace/trace_builder.h"
#include "tests/unit/config/scratch_folder.h"
#include "tracer/read/analyse.h"
#include "tracer/read/ranking.h"

namespace hbmshim::test {

using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

inline std::string content_of(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

class TraceTest : public testing::Test {
 protected:
  struct Run {
    int status = 0;
    std::string output;
    std::string errors;

    [[nodiscard]] nlohmann::json json() const { return nlohmann::json::parse(output); }
  };

  std::string save(const TraceBuilder& trace, const std::string& name = "one.hbmtrace") const {
    return folder_.write(name, trace.bytes());
  }

  analysis::Analysis analyse(const TraceBuilder& trace, const analysis::Options& options = {}) const {
    return analysis::analyse({save(trace)}, options);
  }

  // What the analysis says of a file that it refuses, or reads only up to some damage.
  std::string error_of(const std::string& bytes) const {
    const std::string path = folder_.write("bad.hbmtrace", bytes);
    try {
      return analysis::analyse({path}).processes.at(0).damage;
    } catch (const trace::TraceError& error) {
      EXPECT_THAT(error.what(), StartsWith(path + ": "));
      return std::string(error.what()).substr(path.size() + 2);
    }
  }

  // Runs in the scratch folder, with none of the test's own variables.
  Run hbmshim(const std::vector<std::string>& arguments,
              const std::vector<std::string>& variables = {}) const {
    std::vector<std::string> line = {"env", "-i", "-C", folder_.path(),
                                     "ASAN_OPTIONS=verify_asan_link_order=0"};
    line.insert(line.end(), variables.begin(), variables.end());
    line.insert(line.end(), {"/bin/sh", "-c", R"(exec "$0" "$@" 2>errors)", BUILT_COMMAND});
    line.insert(line.end(), arguments.begin(), arguments.end());
    ChildProcess child(line);
    std::string output = child.read_rest();
    return {child.wait().value_or(-1), std::move(output), content_of(folder_.path() + "/errors")};
  }

  // The line that follows the titles of a section's table.
  static std::string top_row(const std::string& report, const std::string& section) {
    const std::size_t start = report.find('\n', report.find("CALL SITE", report.find(section))) + 1;
    return report.substr(start, report.find('\n', start) - start);
  }

  ScratchFolder folder_;
};

}  // namespace hbmshim::test
