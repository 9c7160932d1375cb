#include "shim/base/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/base_sink.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdarg>
#include <cstdio>
#include <system_error>

#include "shim/base/log_stream.h"

namespace hbmshim::log {
namespace {

class Sink final : public spdlog::sinks::base_sink<std::mutex> {
 public:
  explicit Sink(Stream& stream) : stream_(stream) {}

 private:
  void sink_it_(const spdlog::details::log_msg& message) override {
    spdlog::memory_buf_t line;
    formatter_->format(message, line);
    stream_.write({line.data(), line.size()}, false);
  }
  void flush_() override {}

  Stream& stream_;
};

// Never destroyed, and outside spdlog's registry, which is: programs free memory from their exit handlers.
constinit std::atomic<spdlog::logger*> logger = nullptr;
constinit std::atomic<Stream*> announcements = nullptr;

static_assert(static_cast<int>(config::LogLevel::kOff) == spdlog::level::off);

void write(spdlog::level::level_enum level, const char* format, std::va_list args) noexcept {
  spdlog::logger* target = logger.load(std::memory_order_acquire);
  if (target == nullptr || !target->should_log(level)) return;
  std::array<char, 1024> line{};
  std::vsnprintf(line.data(), line.size(), format, args);
  target->log(level, spdlog::string_view_t(line.data()));
}

}  // namespace

int open(config::LogLevel level, const std::string& file, bool to_stdout) {
  auto* stream = new Stream(to_stdout ? stdout : stderr);
  const int error = file.empty() ? 0 : stream->use_file(file);
  auto* made = new spdlog::logger("hbmshim", std::make_shared<Sink>(*stream));
  made->set_pattern("%n[%P]: %l: %v");
  made->set_level(static_cast<spdlog::level::level_enum>(level));
  made->set_error_handler([](const std::string&) {});  // the default one prints to stderr
  if (level != config::LogLevel::kOff) announcements = stream;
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

void announce(const std::string& lines) {
  if (Stream* stream = announcements)
    stream->write("hbmshim[" + std::to_string(getpid()) + "]: " + lines, true);
}

void refuse(const std::string& reason) { Stream(stderr).write("hbmshim: error: " + reason + "\n", true); }

std::string error_text(int error_number) { return std::generic_category().message(error_number); }

bool Sparingly::is_due() {
  const auto now = std::chrono::steady_clock::now();
  auto until = quiet_until_.load();
  return now >= until && quiet_until_.compare_exchange_strong(until, now + std::chrono::seconds(10));
}

}  // namespace hbmshim::log
