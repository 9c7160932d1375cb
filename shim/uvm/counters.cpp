#include "shim/uvm/counters.h"

#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <mutex>

#include "shim/base/background.h"
#include "shim/base/log.h"
#include "shim/config/printable.h"
#include "shim/driver/api.h"
#include "shim/uvm/records.h"

namespace hbmshim::uvm::counters {
namespace {

using cupti::CounterKind;
using cupti::Result;

constexpr std::size_t kBufferBytes = 256 << 10;
constexpr std::size_t kMostWaitingRecords = 1 << 20;
constexpr const char* kHeld = "a profiler already holds CUPTI, which serves one client";

struct Session {
  const cupti::Library api;
  const pid_t process = getpid();

  // Changed only by the thread whose Turn it is.
  cupti::Subscriber subscriber = nullptr;
  std::atomic<std::uint64_t> clock_offset = 0;
  std::atomic<bool> has_left = false;

  std::mutex inbox_mutex;  // taken in CUPTI's callback, so never held across a call of CUPTI
  std::vector<cupti::Counter> inbox;
  std::uint64_t dropped = 0;
};

constinit std::atomic<Session*> session = nullptr;  // never destroyed
constinit std::atomic<bool> has_rival = false;
constinit std::atomic<pid_t> controller = 0;  // the thread that calls CUPTI

// Waits only so long for its turn: a profiler may come with the loader's lock held, which CUPTI may need.
class Turn {
 public:
  Turn()
      : has_come_(poll_until({std::chrono::seconds(2), std::chrono::microseconds(200)}, [] {
          pid_t none = 0;
          return controller.compare_exchange_strong(none, gettid());
        })) {}
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() {
    if (has_come_) controller = 0;
  }
  explicit operator bool() const { return has_come_; }

 private:
  bool has_come_;
};

// From malloc, as other clients' are, in case one that was not noticed is handed a buffer of ours.
void give_buffer(std::uint8_t** buffer, std::size_t* bytes, std::size_t* most_records) {
  *buffer = static_cast<std::uint8_t*>(std::malloc(kBufferBytes));
  *bytes = *buffer != nullptr ? kBufferBytes : 0;
  *most_records = 0;
}

void keep(Session& own, const cupti::Counter& record) {
  const std::lock_guard lock(own.inbox_mutex);
  ++own.dropped;
  if (own.inbox.size() == kMostWaitingRecords) return;
  try {
    own.inbox.push_back(record);
  } catch (const std::exception&) {
    return;
  }
  --own.dropped;
}

void count_drops(Session& own, void* context, std::uint32_t stream) {
  std::size_t dropped = 0;
  if (own.api.cuptiActivityGetNumDroppedRecords(context, stream, &dropped) != Result::kSuccess) return;
  const std::lock_guard lock(own.inbox_mutex);
  own.dropped += dropped;
}

void take_buffer(void* context, std::uint32_t stream, std::uint8_t* buffer, std::size_t /*bytes*/,
                 std::size_t valid_bytes) {
  if (Session& own = *session; own.process == getpid()) {
    cupti::Counter* record = nullptr;
    while (valid_bytes > 0 &&
           own.api.cuptiActivityGetNextRecord(buffer, valid_bytes, &record) == Result::kSuccess) {
      if (record->activity == cupti::kUnifiedMemoryActivity) keep(own, *record);
    }
    count_drops(own, context, stream);
  }
  std::free(buffer);
}

// Leaves out the kinds that the platform refuses.
Result configure(const cupti::Library& api, std::uint32_t& kinds) {
  std::vector<cupti::CounterConfig> accepted;
  accepted.reserve(kKinds.size());
  for (const CounterKind kind : kKinds) accepted.push_back({cupti::kAllDevices, kind, 0, 1});
  const Result result = api.cuptiActivityConfigureUnifiedMemoryCounter(accepted.data(), accepted.size());
  kinds = (1U << kKinds.size()) - 1;
  if (result == Result::kSuccess) return result;

  accepted.clear();
  kinds = 0;
  for (std::size_t index = 0; index < kKinds.size(); ++index) {
    cupti::CounterConfig config{cupti::kAllDevices, kKinds[index], 0, 1};
    if (api.cuptiActivityConfigureUnifiedMemoryCounter(&config, 1) != Result::kSuccess) continue;
    accepted.push_back(config);
    kinds |= 1U << index;
  }
  return accepted.empty() ? result
                          : api.cuptiActivityConfigureUnifiedMemoryCounter(accepted.data(), accepted.size());
}

// Subscribing is how clients, Nsight's included, find out about each other.
trace::Counting enter(Session& own) {
  const cupti::Library& api = own.api;
  Result result = api.cuptiSubscribe(
      &own.subscriber, [](void*, std::uint32_t, std::uint32_t, const void*) {}, nullptr);
  if (result == Result::kHasSubscriber) return {.reason = kHeld};
  if (result != Result::kSuccess) return {.reason = "CUPTI cannot start: " + api.name_of(result)};

  std::uint32_t kinds = 0;
  result = configure(api, kinds);
  if (result == Result::kSuccess) result = api.cuptiActivityRegisterCallbacks(give_buffer, take_buffer);
  if (result == Result::kSuccess) result = api.cuptiActivityEnable(cupti::kUnifiedMemoryActivity);
  if (result == Result::kSuccess) return {.kinds = kinds, .cupti_version = api.version};
  api.cuptiUnsubscribe(own.subscriber);
  return {.reason = "CUPTI does not count managed memory here: " + api.name_of(result)};
}

void deliver(Session& own) {
  own.clock_offset = clock_offset(own.api);
  own.api.cuptiActivityFlushAll(cupti::kForcedFlush);
  count_drops(own, nullptr, 0);
}

// Leaves no buffer of ours out. cuptiFinalize is safe only while no thread is in the driver, and gains
// nothing.
void leave(Session& own) {
  if (own.has_left) return;
  deliver(own);
  own.api.cuptiActivityDisable(cupti::kUnifiedMemoryActivity);
  deliver(own);
  own.api.cuptiUnsubscribe(own.subscriber);
  own.has_left = true;
}

}  // namespace

trace::Counting start(const std::string& chosen) {
  const Turn turn;
  if (has_rival || !turn) return {.reason = kHeld};
  int driver_version = 0;
  if (driver::cuDriverGetVersion(&driver_version) != CUDA_SUCCESS)
    return {.reason = "the driver does not tell its version"};
  std::string why_not;
  std::optional<cupti::Library> api = cupti::Library::open(chosen, driver_version, why_not);
  if (!api) return {.reason = why_not};
  if (has_rival) return {.reason = kHeld};

  Session& own = *(session = new Session{std::move(*api)});
  trace::Counting counting = enter(own);
  own.clock_offset = clock_offset(own.api);
  own.has_left = counting.kinds == 0;
  if (!own.has_left)
    log::info("counting migrations and faults with %s", config::printable(own.api.path).c_str());
  return counting;
}

bool flush() {
  Session& own = *session;
  const Turn turn;
  if (turn && has_rival) leave(own);
  if (turn && !own.has_left) deliver(own);
  return !own.has_left;
}

Batch take() {
  Session& own = *session;
  Batch batch{.is_last = own.has_left};
  std::vector<cupti::Counter> records;
  {
    const std::lock_guard lock(own.inbox_mutex);
    records.swap(own.inbox);
    batch.dropped = std::exchange(own.dropped, 0);
  }
  batch.events.reserve(records.size());
  for (const cupti::Counter& record : records) {
    if (const auto event = event_of(record, own.clock_offset)) batch.events.push_back(*event);
  }
  return batch;
}

void step_aside() noexcept {
  if (controller == gettid()) return;  // our own call
  has_rival = true;
  if (const Session* own = session; own != nullptr && own->process != getpid()) return;
  const Turn turn;
  if (Session* own = session; turn && own != nullptr) leave(*own);
}

}  // namespace hbmshim::uvm::counters
