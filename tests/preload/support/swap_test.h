// The fixture of the tests of swap.
#pragma once

#include <memory>

#include "tests/preload/support/c_api.h"
#include "tests/preload/support/quota_test.h"

namespace hbmshim::test {

// A handle from cuMemCreate on device 0, mapped and open to it.
struct OwnMapping {
  static constexpr CUmemAccessDesc kAccess{kFirstDevice, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};

  explicit OwnMapping(size_t size);
  // Unmaps and releases.
  void end() const;

  size_t bytes;
  CUmemGenericAllocationHandle handle = 0;
  CUdeviceptr address = 0;
};

// One card of 512 MiB, of which a context takes 64 MiB.
class Swap : public ShimTest {
 protected:
  static constexpr size_t kCard = 512 * kMiB;
  // Three contexts and one of these fit the card, and two do not.
  static constexpr size_t kJob = 200 * kMiB;
  // The digest's kernel and key.
  static constexpr size_t kKeptBySwap = 6 * kMiB;

  // A puppet with one stamped block.
  struct Job : Puppet {
    explicit Job(const Settings& settings = {}, size_t size = kJob);

    [[nodiscard]] std::string id() const { return std::to_string(pid()); }
    // These make GPU calls.
    void begin_check() { begin("has_stamp", {block, bytes, seed}); }
    testing::AssertionResult end_check();
    testing::AssertionResult is_intact() { return begin_check(), end_check(); }
    // Whether the answer to a command that was begun stays out for a while.
    bool is_held() { return !has_output(std::chrono::milliseconds(300)); }
    [[nodiscard]] meeting::SwapRecord swap() const { return swap_of(pid()); }
    [[nodiscard]] bool is_on_card() const { return swap().tenure.residence == meeting::Residence::kOnCard; }

    const size_t bytes;
    const uint64_t seed = pid();
    uint64_t block = 0;
  };

  void SetUp() override;

  static meeting::SwapRecord swap_of(pid_t pid);
  // The command, with its errors among its output.
  static std::unique_ptr<ChildProcess> begin_command(std::vector<std::string> arguments);
  // It must succeed.
  static std::string command(std::vector<std::string> arguments);
  // It must fail.
  static std::string refusal(std::vector<std::string> arguments);
  static std::string own_pid() { return std::to_string(getpid()); }
};

inline testing::AssertionResult mentions(const std::string& text, const std::string& part) {
  if (text.find(part) != std::string::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "no \"" << part << "\" in:\n" << text;
}

}  // namespace hbmshim::test
