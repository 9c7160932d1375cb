// Events, on streams and on whole contexts.
#include <algorithm>

#include "tests/sim/api.h"
#include "tests/sim/driver.h"

namespace cudasim {
namespace {

// The stream is null for all of the context's work.
void record(CUevent handle, const Context& context, Stream* stream) {
  Event& event = *find(driver().events, handle);
  require(event.context->root == context.root, CUDA_ERROR_INVALID_HANDLE);
  event.after = stream != nullptr ? all_work(*stream) : all_work(context);
  event.scope = {stream, new_id()};
  event.capture = stream != nullptr ? stream->capture : nullptr;
  event.queries = 0;
}

std::shared_ptr<Event> waitable_event(CUevent handle) {
  auto event = find(driver().events, handle);
  refuse_if_spoilt(*event->context);
  if (const auto capture = event->capture.lock()) {
    capture->invalidated = true;
    refuse(CUDA_ERROR_CAPTURED_EVENT);
  }
  check_unsafe_call();
  return event;
}

}  // namespace

void api::event_create(CUevent* event, unsigned flags) {
  Context& context = usable_context();
  require(event != nullptr);
  const bool is_timed = (flags & CU_EVENT_DISABLE_TIMING) == 0;
  *event = add<CUevent>(driver().events, std::make_shared<Event>(Event{&context, is_timed}));
}

void api::event_destroy(CUevent event) {
  require(driver().events.erase(event) != 0, CUDA_ERROR_INVALID_HANDLE);
}

void api::event_record(CUevent event, CUstream handle) {
  const auto stream = stream_of(handle);
  check_implicit_wait(*stream);
  record(event, *stream->context, stream.get());
  // Like an operation, it passes on the order between the legacy stream and the blocking ones. But in a
  // blocking stream, one without timing is no operation.
  if (!stream->legacy && !find(driver().events, event)->is_timed) return;
  const auto is_foreign = [&](const Marker& marker) { return marker.stream != stream; };
  if (stream->blocking && !stream->capture && std::ranges::any_of(all_work(*stream), is_foreign))
    submit(*stream, {});
}

void api::event_record_with_flags(CUevent event, CUstream stream, unsigned flags) {
  require(flags <= CU_EVENT_RECORD_EXTERNAL);
  require(flags == CU_EVENT_RECORD_DEFAULT || stream_of(stream)->capture, CUDA_ERROR_ILLEGAL_STATE);
  event_record(event, stream);
}

void api::event_query(CUevent handle) {
  const auto event = waitable_event(handle);
  query(*event->context, event->after, event->queries);
}

void api::event_synchronize(CUevent handle) {
  const auto event = waitable_event(handle);
  synchronize(*event->context, event->after, event->scope);
}

// Waiting for a captured event draws the stream into that capture.
void api::stream_wait_event(CUstream stream_handle, CUevent event_handle, unsigned /*flags*/) {
  const auto stream = stream_of(stream_handle);
  const auto event = find(driver().events, event_handle);
  if (const auto capture = event->capture.lock()) {
    require(!stream->legacy, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    require(!stream->capture || stream->capture == capture, CUDA_ERROR_STREAM_CAPTURE_MERGE);
    stream->capture = capture;
  } else if (stream->capture) {
    stream->capture->invalidated = true;
    refuse(CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
  } else if (stream->legacy || !std::ranges::all_of(event->after, passed)) {
    submit(*stream, {}, event->after);
  }
}

void api::ctx_record_event(CUcontext handle, CUevent event) {
  const Context& context = usable_context(handle);
  check_context_wait(context);
  record(event, context, nullptr);
}

void api::ctx_wait_event(CUcontext handle, CUevent event) {
  Context& context = usable_context(handle);
  check_context_wait(context);
  append(context.barrier, find(driver().events, event)->after);
}

}  // namespace cudasim
