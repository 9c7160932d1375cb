// Events, on streams and on whole contexts.
#include "tests/sim/api.h"
#include "tests/sim/driver.h"

namespace cudasim {
namespace {

void record(Event& event, const Context& context, Markers after, const std::shared_ptr<Capture>& capture) {
  require(event.context->root == context.root, CUDA_ERROR_INVALID_HANDLE);
  event.after = std::move(after);
  event.capture = capture;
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

void api::event_create(CUevent* event, unsigned /*flags*/) {
  Context& context = usable_context();
  require(event != nullptr);
  *event = add<CUevent>(driver().events, std::make_shared<Event>(Event{&context}));
}

void api::event_destroy(CUevent event) {
  require(driver().events.erase(event) != 0, CUDA_ERROR_INVALID_HANDLE);
}

void api::event_record(CUevent event, CUstream handle) {
  const auto stream = stream_of(handle);
  check_implicit_wait(*stream);
  record(*find(driver().events, event), *stream->context, all_work(*stream), stream->capture);
}

void api::event_query(CUevent handle) {
  const auto event = waitable_event(handle);
  query(*event->context, event->after, event->queries);
}

void api::event_synchronize(CUevent handle) {
  const auto event = waitable_event(handle);
  synchronize(*event->context, event->after);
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
  } else {
    submit(*stream, {}, event->after);
  }
}

void api::ctx_record_event(CUcontext handle, CUevent event) {
  const Context& context = usable_context(handle);
  check_context_wait(context);
  record(*find(driver().events, event), context, all_work(context), nullptr);
}

void api::ctx_wait_event(CUcontext handle, CUevent event) {
  Context& context = usable_context(handle);
  check_context_wait(context);
  append(context.barrier, find(driver().events, event)->after);
}

}  // namespace cudasim
