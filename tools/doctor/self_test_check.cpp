// Starts the self-test, and says what its outcome means.
#include <unistd.h>

#include <algorithm>

#include "shim/base/units.h"
#include "shim/config/surroundings.h"
#include "shim/config/table.h"
#include "tools/doctor/checks.h"
#include "tools/doctor/self_test.h"

namespace hbmshim::doctor {
namespace {

using Stage = SelfTest::Stage;

// Above any context, and all that the test could take if the limit did not hold.
constexpr std::uint64_t kTestLimit = 2 * kGiB;

// None of the user's settings apply: the test must not map the card, write a trace or join a real job.
// Each is named, since /etc/hbmshim.conf would fill the gaps.
EnvironmentChanges test_environment(const Plan& plan, const SelfTest& test, const std::string& runtime_dir) {
  EnvironmentChanges changes;
  for (const std::string& name : config::environment_names()) {
    if (name.starts_with(config::kVariablePrefix)) changes.push_back(name);
  }
  changes.insert(changes.end(), plan.preloading.begin(), plan.preloading.end());
  changes.insert(changes.end(),
                 {test.expects_pool ? "HBMSHIM_POOL=grow" : "HBMSHIM_POOL=off", "HBMSHIM_FREE=sync",
                  "HBMSHIM_NATIVE_ABOVE=none", "HBMSHIM_RDMA=0", "HBMSHIM_DISABLE=0", "HBMSHIM_WAIT=0",
                  "HBMSHIM_SPILL=none", "HBMSHIM_TRACE=off", "HBMSHIM_UVM=0", "HBMSHIM_LOG=warn",
                  "HBMSHIM_LOG_FILE=stderr"});
  if (test.limit == 0) {
    changes.emplace_back("HBMSHIM_LIMIT=none");
    return changes;
  }
  changes.push_back("HBMSHIM_LIMIT=" + std::to_string(test.device) + "=" + std::to_string(test.limit));
  // Containers that share a runtime folder may have the same pids.
  changes.push_back("HBMSHIM_GROUP=doctor-" + std::to_string(getpid()) + "-" +
                    std::to_string(std::chrono::steady_clock::now().time_since_epoch().count()));
  if (!runtime_dir.empty()) changes.push_back("HBMSHIM_RUNTIME_DIR=" + runtime_dir);
  return changes;
}

const char* failure_remedy(const SelfTest& test) {
  if (test.error == CUDA_ERROR_DEVICE_NOT_LICENSED)
    return "License this vGPU; `nvidia-smi -q` shows its state.";
  switch (test.stage) {
    case Stage::kLoading:
      return "Use a libhbmshim.so that was built for this machine and with this command, on a file system "
             "that is not mounted noexec.";
    case Stage::kInterception:
      return "Another library that wraps CUDA or dlsym is in the way. Take it out of LD_PRELOAD and "
             "/etc/ld.so.preload.";
    case Stage::kContext:
      return "Correct what the library names above. If it names nothing, CUDA programs probably fail here "
             "without the shim too: look for Xid errors in dmesg.";
    default:
      return "If CUDA programs work here without the shim, report this with the output of `hbmshim doctor "
             "--json`, and try HBMSHIM_POOL=off until then.";
  }
}

std::string passed_text(const SelfTest& test) {
  return std::string("passed: interception, blocks from the ") + (test.expects_pool ? "pool" : "driver") +
         (test.limit != 0 ? ", their contents, and a limit" : " and their contents; no limit was tried");
}

}  // namespace

Finding check_by_self_test(const Plan& plan, const DeviceFacts& facts, CUdevice device,
                           const std::optional<std::string>& runtime_dir) {
  Finding finding{"self_test", "Self-test"};
  const auto result = [&](const char* name) { finding.facts = {{"result", std::string(name)}}; };
  result("skipped");
  if (facts.compute_mode == CU_COMPUTEMODE_PROHIBITED) {
    return finding.problem("not run: the card's compute mode prohibits all contexts",
                           "Run `nvidia-smi -c DEFAULT` for this card, as root.");
  }
  if (!plan.self_test) return finding.info("not run, as asked");
  if (!plan.library_error.empty()) return finding.info("not run without the library");

  SelfTest test{.device = device,
                .expects_pool = can_have_pool(facts) && facts.pool.reason != pool::Choice::Reason::kDebugger,
                .limit = runtime_dir ? std::min<std::uint64_t>(kTestLimit, facts.bytes / 4 * 3) : 0};
  const Ending ending =
      run_child(kSelfTestRole, test_environment(plan, test, runtime_dir.value_or("")), plan.timeout, test);
  if (ending.kind == Ending::Kind::kFinished && test.stage == Stage::kPassed) {
    result("passed");
    return finding.ok(passed_text(test));
  }

  finding.notes = ending.output;
  const std::string failure = test.failure.get();
  if (test.error == CUDA_ERROR_OUT_OF_MEMORY) {
    return finding.warning(
        "not finished for lack of GPU memory: " + failure,
        "Try again when the card has room; `nvidia-smi` and `hbmshim status` show who holds it.");
  }
  if (test.error == CUDA_ERROR_DEVICE_UNAVAILABLE && facts.compute_mode == CU_COMPUTEMODE_EXCLUSIVE_PROCESS) {
    return finding.warning("not run: another process has the card to itself",
                           "Try again when it has ended, or allow several with `nvidia-smi -c DEFAULT`.");
  }
  result("failed");
  if (!failure.empty()) return finding.problem(failure, failure_remedy(test));
  const std::string call = test.call.get();
  return finding.problem("the test " + ending.how + ", in " + (call.empty() ? "its start" : call),
                         ending.kind == Ending::Kind::kHung ? kSickDriverRemedy : failure_remedy(test));
}

}  // namespace hbmshim::doctor
