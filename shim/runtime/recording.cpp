#include "shim/runtime/recording.h"

#include <fcntl.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>

#include "shim/base/descriptor.h"
#include "shim/base/log.h"
#include "shim/config/printable.h"
#include "shim/config/surroundings.h"
#include "shim/config/values.h"
#include "shim/driver/api.h"
#include "shim/driver/process_watch.h"

namespace hbmshim::runtime {
namespace {

constexpr std::size_t kLongestCommand = 4096;

// torchrun first: under Slurm, all of its workers on a node inherit one SLURM_PROCID.
std::int64_t launchers_rank() {
  for (const char* variable :
       {"RANK", "OMPI_COMM_WORLD_RANK", "MV2_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID"}) {
    if (const auto rank = config::parse_ordinal(config::environment_view(variable))) return *rank;
  }
  return -1;
}

std::vector<std::string> command_words() {
  const Descriptor file(open("/proc/self/cmdline", O_RDONLY | O_CLOEXEC));
  std::string text(kLongestCommand, '\0');
  text.resize(std::max<ssize_t>(0, read(file.get(), text.data(), text.size())));
  std::vector<std::string> words;
  for (std::size_t start = 0; start < text.size(); start += words.back().size() + 1)
    words.emplace_back(text.c_str() + start);
  return words;
}

trace::Process describe_process() {
  utsname system{};
  uname(&system);
  return {.host = system.nodename,
          .pid = static_cast<std::uint64_t>(getpid()),
          .rank = launchers_rank(),
          .command = command_words(),
          .shim_version = HBMSHIM_VERSION};
}

std::unique_ptr<trace::TraceFile> create_file(const config::Settings& settings,
                                              const trace::Process& process) {
  if (settings.trace.empty()) return nullptr;
  std::string stem = process.host;
  std::ranges::replace_if(
      stem, [](unsigned char letter) { return letter > 'z' || (std::isalnum(letter) == 0 && letter != '-'); },
      '_');
  if (process.rank >= 0) stem += "-rank" + std::to_string(process.rank);
  stem += "-" + std::to_string(process.pid);

  std::string why_not;
  auto file = trace::TraceFile::create(settings.trace, stem, settings.trace_cap, why_not);
  if (file == nullptr) {
    log::warn("running without a trace: cannot make a file in %s: %s",
              config::printable(settings.trace).c_str(), why_not.c_str());
  } else {
    log::info("tracing to %s", config::printable(file->path()).c_str());
  }
  return file;
}

void warn_of_end(const std::string& path, const std::string& why) {
  log::warn("the trace %s ends here, and the job goes on: %s", config::printable(path).c_str(), why.c_str());
}

}  // namespace

std::unique_ptr<trace::Recorder> start_recording(const config::Settings& settings,
                                                 std::span<const driver::Card> cards) {
  if (settings.trace.empty() && !settings.uvm) return nullptr;
  trace::Process process = describe_process();
  auto recorder = std::make_unique<trace::Recorder>(create_file(settings, process), warn_of_end);
  const std::chrono::nanoseconds now = std::chrono::system_clock::now().time_since_epoch();
  process.start_unix_ns = now.count() - recorder->journal().now_ns();
  recorder->journal().keep_end();
  recorder->write(process);

  for (const driver::Card& card : cards) {
    std::array<char, 256> name{};
    driver::cuDeviceGetName(name.data(), name.size() - 1, card.ordinal);
    recorder->write(trace::Device{card.ordinal, driver::uuid_text(card.uuid), name.data(), card.bytes});
  }
  return recorder;
}

void open_libraries(trace::Recorder& recorder, const config::Settings& settings) {
  static constinit std::atomic<bool> warned = false;
  recorder.open_libraries();
  if (!recorder.unwinds_fast() && !settings.trace.empty() && !warned.exchange(true))
    log::warn("this build has no libunwind, so each traced allocation takes some microseconds longer");
  warned = true;
}

}  // namespace hbmshim::runtime
