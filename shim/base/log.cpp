#include "shim/base/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <system_error>

namespace hbmshim::log {
namespace {

using Sink = spdlog::sinks::stdout_sink_base<spdlog::details::console_mutex>;

// Never destroyed, and outside spdlog's registry, which is: programs free memory from their exit handlers.
constinit std::atomic<spdlog::logger*> logger = nullptr;
constinit std::atomic<std::FILE*> announcements = nullptr;

static_assert(static_cast<int>(config::LogLevel::kOff) == spdlog::level::off);

void write(spdlog::level::level_enum level, const char* format, std::va_list args) noexcept {
  spdlog::logger* target = logger.load(std::memory_order_acquire);
  if (target == nullptr || !target->should_log(level)) return;
  std::array<char, 1024> line{};
  std::vsnprintf(line.data(), line.size(), format, args);
  target->log(level, spdlog::string_view_t(line.data()));
}

}  // namespace

int open(config::LogLevel level, const std::string& file) {
  std::FILE* stream = file.empty() ? stderr : std::fopen(file.c_str(), "ae");
  const int error = stream == nullptr ? errno : 0;
  auto* made = new spdlog::logger("hbmshim", std::make_shared<Sink>(stream != nullptr ? stream : stderr));
  made->set_pattern("%n[%P]: %l: %v");
  made->set_level(static_cast<spdlog::level::level_enum>(level));
  made->set_error_handler([](const std::string&) {});  // a full disk ends the log, not the job
  if (level != config::LogLevel::kOff) announcements = stream != nullptr ? stream : stderr;
  logger.store(made, std::memory_order_release);
  return error;
}

#define HBMSHIM_DEFINE_LEVEL(name)              \
  void name(const char* format, ...) noexcept { \
    std::va_list args;                          \
    va_start(args, format);                     \
    write(spdlog::level::name, format, args);   \
    va_end(args);                               \
  }
HBMSHIM_DEFINE_LEVEL(debug)
HBMSHIM_DEFINE_LEVEL(info)
HBMSHIM_DEFINE_LEVEL(warn)

void announce(const std::string& lines) noexcept {
  std::FILE* stream = announcements;
  if (stream == nullptr) return;
  std::fflush(stream);
  dprintf(fileno(stream), "hbmshim[%d]: %s", getpid(), lines.c_str());
}

void refuse(const std::string& reason) noexcept {
  std::fprintf(stderr, "hbmshim: error: %s\n", reason.c_str());
}

std::string error_text(int error_number) { return std::generic_category().message(error_number); }

bool Sparingly::is_due() {
  const auto now = std::chrono::steady_clock::now();
  auto until = quiet_until_.load();
  return now >= until && quiet_until_.compare_exchange_strong(until, now + std::chrono::seconds(10));
}

}  // namespace hbmshim::log
