// This installation of hbmshim, its settings, and the libraries that it opens at run time.
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include "shim/base/log.h"
#include "shim/config/accounts.h"
#include "shim/config/printable.h"
#include "shim/ledger/report.h"
#include "shim/pool/registration.h"
#include "tools/doctor/checks.h"

namespace hbmshim::doctor {

Finding check_library(const Plan& plan) {
  Finding finding{"library", "Library"};
  finding.facts = {{"path", text_or_null(plan.library)}};
  if (plan.library_error.empty()) return finding.ok(plan.library);
  return finding.problem(
      plan.library_error,
      "Put libhbmshim.so beside the command, or in ../lib from it, in a folder whose path has "
      "no ':', ';' or '$'.");
}

Finding check_settings(const config::Loaded& loaded, int cuda_version) {
  constexpr int kFirstWithOrderedFree = 12050;
  const config::Settings& settings = loaded.settings;
  Finding finding{"settings", "Settings"};
  finding.notes = loaded.errors;
  finding.notes.insert(finding.notes.end(), loaded.warnings.begin(), loaded.warnings.end());
  for (const std::string& account : loaded.accounts) {
    if (account.starts_with('@') ? !config::find_unix_group(account.substr(1)) : !config::find_user(account))
      finding.notes.push_back("/etc/hbmshim.conf has a limit for " + config::in_quotes(account) +
                              ", who is unknown here");
  }
  const std::string remedy = "Correct or remove what is named; `hbmshim run --help` lists the settings.";
  if (!loaded.errors.empty())
    return finding.problem("cannot be read, so cuInit fails under the shim", remedy);
  if (settings.disable) return finding.warning("the shim is disabled", "Unset HBMSHIM_DISABLE.");
  if (!finding.notes.empty()) return finding.warning("some have no effect", remedy);
  if (settings.free == config::FreeMode::kOrdered && cuda_version > 0 &&
      cuda_version < kFirstWithOrderedFree) {
    return finding.warning("HBMSHIM_FREE=ordered falls back to sync",
                           "Upgrade to a driver for CUDA 12.5 or newer.");
  }
  return finding.ok("valid");
}

Finding check_runtime_dir(const config::Settings& settings) {
  std::string why_not;
  Descriptor folder;
  try_runtime_dirs(ledger::home_of(settings), why_not, [&](Descriptor next) {
    folder = std::move(next);
    return faccessat(folder.get(), ".", W_OK | X_OK, 0) == 0;
  });
  std::error_code ignored;
  const std::string path =
      folder ? std::filesystem::read_symlink("/proc/self/fd/" + std::to_string(folder.get()), ignored) : "";
  Finding finding{"runtime_dir", "Runtime folder"};
  finding.facts = {{"path", text_or_null(path)}};
  if (folder) {
    if (faccessat(folder.get(), ".", W_OK | X_OK, 0) == 0) return finding.ok(path);
    const int error = errno;
    why_not = path + ": " + log::error_text(error);
  }
  finding.notes = {"Without it no limit can be kept, and processes cannot ask each other for memory."};
  const std::string remedy = "Set HBMSHIM_RUNTIME_DIR to a local folder that this user can write to.";
  const bool is_needed = !settings.group.empty() && !settings.group_is_optional;
  return is_needed ? finding.problem(why_not, remedy) : finding.warning(why_not, remedy);
}

Finding check_cupti(const DriverFacts& facts) {
  const std::string path = facts.cupti.path.get();
  const std::string error = facts.cupti.error.get();
  Finding finding{"cupti", "CUPTI"};
  finding.facts = {{"path", text_or_null(path)},
                   {"api_version", path.empty() ? Fact() : Fact(std::int64_t{facts.cupti_version})}};
  if (!path.empty()) return finding.ok(path + ", API version " + std::to_string(facts.cupti_version));
  if (error.empty()) return finding.info("not examined");
  finding.notes = {
      "Only --uvm needs it, and also looks among the wheels of the Python program that it runs."};
  const std::size_t end = std::min(error.rfind("; "), error.size());  // the remedy follows
  return finding.warning(error.substr(0, end),
                         "To use --uvm, " + error.substr(std::min(end + 2, error.size())) + ".");
}

Finding check_libunwind(const Plan& plan) {
  Finding finding{"libunwind", "libunwind"};
  finding.facts = {{"path", text_or_null(HBMSHIM_HOLDS_LIBUNWIND ? plan.library : "")}};
  if (HBMSHIM_HOLDS_LIBUNWIND) return finding.ok("inside the library");
  return finding.warning("not in this build, so --trace takes its stacks with a slower unwinder",
                         "Install a release package, or build on Debian with ./dev.");
}

Finding check_rdma(const config::Settings& settings, const Plan& plan) {
  std::string modules;
  for (const std::string& name : pool::registering_modules(plan.root))
    modules += (modules.empty() ? "" : ", ") + name;
  const bool is_assumed = settings.rdma.value_or(!modules.empty());
  Finding finding{"rdma", "RDMA"};
  finding.facts = {{"modules", text_or_null(modules)}, {"large_blocks_from_driver", is_assumed}};
  if (modules.empty()) {
    return is_assumed
               ? finding.info("blocks above 1 MiB come from the driver, as HBMSHIM_RDMA says")
               : finding.ok("nothing here registers GPU memory without dma-buf, which works on pool blocks");
  }
  if (!is_assumed) {
    return finding.warning(
        "HBMSHIM_RDMA is 0, so " + modules + " may refuse a pool block above 1 MiB",
        "Unset HBMSHIM_RDMA, unless the program registers no GPU memory, or only as dma-buf.");
  }
  finding.notes = {
      "A range must lie in one handle to be registered, and a pool block can lie in two. A program that "
      "registers no GPU memory, or only as dma-buf, gets the whole pool with HBMSHIM_RDMA=0."};
  return finding.info("blocks above 1 MiB come from the driver, so that " + modules + " can register them");
}

}  // namespace hbmshim::doctor
