// A fixture in which the test itself is the members of running groups.
#pragma once

#include <stdexcept>

#include "shim/base/units.h"
#include "shim/ledger/ledger.h"
#include "tests/command/command_test.h"

namespace hbmshim::test {

inline constexpr const char* kFirstUuid = "aaaaaaaa-0000-0000-0000-000000000000";
inline constexpr const char* kSecondUuid = "bbbbbbbb-0000-0000-0000-000000000000";
inline constexpr const char* kHostileName = "a\"b\\c\n\033[2J\xff\xc3\xa9";

inline testing::AssertionResult has(const std::string& text, const std::string& part) {
  if (text.find(part) != std::string::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "no \"" << part << "\" in:\n" << text;
}

class MonitoringTest : public CommandTest {
 protected:
  // A member that holds 1 GiB of the 4 GiB that it may have on the first card. The second has no limit.
  ledger::Ledger& add_member(const std::string& group) {
    std::string why_not;
    members_.push_back(ledger::Ledger::join(
        runtime_dir_, group, {{kFirstUuid, 0, 16 * kGiB, 4 * kGiB}, {kSecondUuid, 1, 8 * kGiB}}, why_not));
    if (!members_.back()) throw std::runtime_error(why_not);
    ledger::Ledger& member = *members_.back();
    member.set(0, kGiB);
    member.publish(0, {500 * kMiB, 128 * kMiB, 12 * kMiB, 384 * kMiB, 20 * kMiB, 900 * kMiB, 3, 64 * kMiB});
    return member;
  }

  // Has a member, and is cut short.
  std::string add_damaged_ledger() {
    add_member("damaged");
    std::string path = runtime_dir_ + "/hbmshim-damaged.ledger";
    std::filesystem::resize_file(path, 100);
    return path;
  }

  Outcome monitor(const Strings& arguments) const { return hbmshim(arguments, variables_); }

  const std::string runtime_dir_ = folder_.path() + "/run";
  const Strings variables_ = {"HBMSHIM_RUNTIME_DIR=" + runtime_dir_};
  const std::string pid_ = std::to_string(getpid());
  std::vector<std::unique_ptr<ledger::Ledger>> members_;
};

}  // namespace hbmshim::test
