// Orders stream work, and runs it on the thread that waits for it.
#include <unistd.h>

#include <algorithm>

#include "tests/sim/driver.h"

namespace cudasim {
namespace {

constexpr useconds_t kPollMicroseconds = 200;

void add_tail(Markers& markers, const std::shared_ptr<Stream>& stream) {
  if (!stream->queue.empty()) markers.push_back({stream, stream->finished + stream->queue.size()});
}

bool overlap(Range a, Range b) { return a.address < b.address + b.bytes && b.address < a.address + a.bytes; }

// Whether the range runs into a part of a reservation that is not mapped, or not yet open to any device.
bool has_gap(Range range) {
  for (CUdeviceptr at = range.address; at - range.address < range.bytes && reservation_at(at) != nullptr;) {
    const Region* region = region_at(at);
    if (region == nullptr || std::ranges::max(region->access) == CU_MEM_ACCESS_FLAGS_PROT_NONE) return true;
    at = region->address + region->size;
  }
  return false;
}

bool run_first(Stream& stream) {
  CUresult& sticky_error = device_of(stream.context->device).sticky_error;
  // The queue may be dropped while a host function runs.
  Work work = std::move(stream.queue.front().work);
  bool done = true;
  stream.running = true;
  try {
    if (sticky_error == CUDA_SUCCESS) {
      require(!work.faults, CUDA_ERROR_ILLEGAL_ADDRESS);
      if (work.run) done = work.run(*stream.context->root);
    }
  } catch (const Refusal& refusal) {
    sticky_error = refusal.result;
  }
  stream.running = false;
  if (stream.queue.empty()) return true;
  if (done) {
    stream.queue.pop_front();
    ++stream.finished;
  } else {
    stream.queue.front().work = std::move(work);
  }
  return done;
}

bool advance(Markers markers);

bool advance(const Marker& marker) {
  Stream& stream = *marker.stream;
  while (!passed(marker)) {
    if (stream.running) return false;
    const Markers& after = stream.queue.front().after;
    const bool ready = std::all_of(after.begin(), after.end(), passed);
    if (!(ready ? run_first(stream) : advance(after))) return false;
  }
  return true;
}

// Runs what can run now. The stream that was used last goes first: the order that a race fears most.
bool advance(Markers markers) {
  std::sort(markers.begin(), markers.end(),
            [](const Marker& a, const Marker& b) { return a.stream->last_use > b.stream->last_use; });
  bool all_passed = true;
  for (const Marker& marker : markers) all_passed &= advance(marker);
  return all_passed;
}

}  // namespace

bool passed(const Marker& marker) { return marker.stream->finished >= marker.count; }

void append(Markers& to, const Markers& more) {
  std::erase_if(to, passed);
  for (const Marker& marker : more) {
    if (passed(marker)) continue;
    const auto known = std::find_if(to.begin(), to.end(),
                                    [&](const Marker& other) { return other.stream == marker.stream; });
    if (known == to.end()) {
      to.push_back(marker);
    } else {
      known->count = std::max(known->count, marker.count);
    }
  }
}

Markers all_work(Stream& stream) {
  Markers markers;
  for (const auto& other : stream.context->root->streams) {
    const bool implicit = other->context == stream.context && (stream.legacy || other->legacy) &&
                          stream.blocking && other->blocking;
    if (implicit || other.get() == &stream) add_tail(markers, other);
  }
  append(markers, stream.context->barrier);
  append(markers, stream.context->root->barrier);
  return markers;
}

Markers own_work(Stream& stream) {
  if (stream.legacy) return all_work(stream);
  Markers markers;
  add_tail(markers, stream.shared_from_this());
  return markers;
}

Markers all_work(const Context& context) {
  Markers markers;
  for (const auto& stream : context.root->streams) {
    if (context.root == &context || stream->context == &context) add_tail(markers, stream);
  }
  append(markers, context.barrier);
  return markers;
}

void submit(Stream& stream, Work work, Markers after) {
  check_implicit_wait(stream);
  if (stream.capture) {
    require(!stream.capture->invalidated, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    stream.capture->graph->work.push_back(std::move(work));
    return;
  }
  work.faults = std::ranges::any_of(work.touches, has_gap);
  append(after, all_work(stream));
  std::erase_if(after, [&](const Marker& marker) { return marker.stream.get() == &stream; });
  stream.queue.push_back({std::move(after), std::move(work)});
  stream.last_use = new_id();
}

void fault_pending_work(Range lost) {
  for (const auto& [handle, context] : driver().contexts) {
    for (const auto& stream : context->streams) {
      for (auto& [after, work] : stream->queue)
        work.faults |= std::ranges::any_of(work.touches, [&](Range used) { return overlap(used, lost); });
    }
  }
}

void wait_for(const Markers& markers) {
  const Markers kept = markers;  // NOLINT(performance-unnecessary-copy-initialization): may be an event's
  while (!advance(kept)) {
    driver().mutex.unlock();
    usleep(kPollMicroseconds);
    driver().mutex.lock();
  }
}

void synchronize(const Context& context, const Markers& markers, Scope scope) {
  const Markers awaited = markers;  // NOLINT(performance-unnecessary-copy-initialization): may be an event's
  wait_for(awaited);
  settle_frees([&](const AsyncPool::Free& free) {
    const Stream& stream = *free.done.stream;
    const bool in_scope = scope.stream != nullptr
                              ? scope.stream == &stream
                              : stream.context == &context || stream.context->root == &context;
    const auto covers = [&](const Marker& marker) {
      return marker.stream == free.done.stream && marker.count >= free.done.count;
    };
    return (in_scope && free.id < scope.before && passed(free.done)) || std::ranges::any_of(awaited, covers);
  });
  refuse_if_spoilt(context);
}

void query(const Context& context, const Markers& markers, size_t& queries) {
  bool ready = std::all_of(markers.begin(), markers.end(), passed);
  const size_t patience = settings().query_progress;
  if (!ready && patience != 0 && ++queries >= patience) ready = advance(markers);
  refuse_if_spoilt(context);
  require(ready, CUDA_ERROR_NOT_READY);
  queries = 0;
}

}  // namespace cudasim
