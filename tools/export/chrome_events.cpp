#include "tools/export/chrome_events.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <utility>

namespace hbmshim::exports {
namespace {

constexpr std::uint64_t kBeyondPids = std::uint64_t{1} << 22;
// Perfetto takes a thread that has a process's number for its main thread.
constexpr std::uint64_t kFirstMadeUpTid = 2 * kBeyondPids;

}  // namespace

ChromeEvents::ChromeEvents(Sink sink) : sink_(std::move(sink)) {
  json_.begin_object().field("displayTimeUnit", "ns").key("traceEvents").begin_list();
}

void ChromeEvents::add_process(const trace::Process& process) {
  // Processes line up by their hosts' clocks. Readers keep times as doubles, in which a Unix time loses its
  // nanoseconds, and drop negative ones; so time 0 is a day before the first process.
  constexpr std::uint64_t kDayNs = std::uint64_t{86'400} * 1'000'000'000;
  if (processes_.empty()) origin_unix_ns_ = std::max(process.start_unix_ns, kDayNs) - kDayNs;

  // Hosts and containers reuse each other's pids.
  const bool is_free = process.pid > 0 && process.pid < kBeyondPids && pids_.insert(process.pid).second;
  processes_.push_back({.pid = is_free ? process.pid : kBeyondPids + processes_.size(),
                        .start_ns = std::max(process.start_unix_ns, origin_unix_ns_) - origin_unix_ns_});
}

void ChromeEvents::name_process(std::size_t process, const analysis::ProcessSummary& summary) {
  name(process, "process_name", 0, summary.label());
  for (trace::Id thread = 1; thread <= summary.threads.size(); ++thread)
    name(process, "thread_name", tid_of(summary, thread), summary.threads[thread - 1].name);
}

void ChromeEvents::name(std::size_t process, std::string_view what, std::uint64_t tid,
                        std::string_view text) {
  begin("M", process, 0, what).field("tid", tid).key("args").begin_object().field("name", text).end_object();
  end();
}

void ChromeEvents::counter(std::size_t process, std::uint64_t time_ns, std::string_view name,
                           std::uint64_t value) {
  // Perfetto calls the track by the event's name and the argument's, with a space between them.
  const std::size_t space = name.rfind(' ');
  JsonWriter& json = begin("C", process, time_ns, name.substr(0, space));
  json.key("args").begin_object().field(name.substr(space + 1), value).end_object();
  end();
}

JsonWriter& ChromeEvents::begin(std::string_view phase, std::size_t process, std::uint64_t time_ns,
                                std::string_view name) {
  const Placement& placement = processes_[process];
  json_.begin_object().field("ph", phase).field("pid", placement.pid).field("name", name);
  return json_.key("ts").thousandths(placement.start_ns + time_ns);
}

JsonWriter& ChromeEvents::begin_slice_edge(std::string_view phase, std::size_t process, std::uint64_t time_ns,
                                           std::string_view name, std::string_view category,
                                           std::uint64_t id) {
  JsonWriter& json = begin(phase, process, time_ns, name).field("cat", category);
  return json.key("id2").begin_object().field("local", std::to_string(id)).end_object();
}

void ChromeEvents::end() {
  constexpr std::size_t kBufferBytes = std::size_t{1} << 16;
  json_.end_object();
  if (json_.size() >= kBufferBytes) sink_(json_.take());
}

void ChromeEvents::note_left_out(std::uint64_t count, std::string_view what) {
  if (count > 0)
    left_out_ += (left_out_.empty() ? "" : ", ") + std::to_string(count) + ' ' + std::string(what);
}

std::string ChromeEvents::finish() {
  json_.end_list();
  if (!left_out_.empty()) json_.key("metadata").begin_object().field("left_out", left_out_).end_object();
  sink_(json_.end_object().take() + '\n');
  return left_out_;
}

std::uint64_t tid_of(const analysis::ProcessSummary& process, trace::Id thread) {
  if (thread == 0 || thread > process.threads.size()) return 0;
  const std::uint64_t tid = process.threads[thread - 1].tid;
  return tid != 0 ? tid : kFirstMadeUpTid + thread;
}

std::string device_name(std::int32_t device) {
  return device == trace::kHost ? "pinned host" : "GPU " + std::to_string(device);
}

std::string address_text(std::uint64_t address) {
  std::array<char, 16> digits{};
  return "0x" + std::string(digits.data(), std::to_chars(digits.begin(), digits.end(), address, 16).ptr);
}

}  // namespace hbmshim::exports
