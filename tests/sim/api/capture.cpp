// Stream capture, and the calls that it forbids.
#include "tests/sim/api.h"
#include "tests/sim/driver.h"

namespace cudasim {
namespace {

template <typename Predicate>
void lose_captures(Predicate forbids, CUresult error = CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED) {
  bool lost = false;
  for (const auto& capture : driver().captures) {
    if (forbids(*capture)) lost = capture->invalidated = true;
  }
  require(!lost, error);
}

void begin(CUstream handle, CUstreamCaptureMode mode, std::shared_ptr<Graph> graph) {
  const auto stream = stream_of(handle);
  require(mode <= CU_STREAM_CAPTURE_MODE_RELAXED);
  require(!stream->legacy, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  require(!stream->capture, CUDA_ERROR_ILLEGAL_STATE);
  stream->capture =
      std::make_shared<Capture>(Capture{mode, this_thread().id, stream.get(), std::move(graph)});
  driver().captures.push_back(stream->capture);
}

}  // namespace

void check_unsafe_call() {
  const Thread& thread = this_thread();
  if (thread.capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED) return;
  lose_captures([&](const Capture& capture) {
    if (capture.thread == thread.id) return capture.mode != CU_STREAM_CAPTURE_MODE_RELAXED;
    return capture.mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
           thread.capture_mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
  });
}

void check_context_wait(const Context& context) {
  lose_captures([&](const Capture& capture) {
    return capture.origin->context == &context || capture.origin->context->root == &context;
  });
}

void check_implicit_wait(const Stream& stream) {
  if (!stream.legacy) return;
  lose_captures(
      [&](const Capture& capture) {
        return capture.origin->context == stream.context && capture.origin->blocking;
      },
      CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
}

void check_not_capturing(const Stream& stream) {
  lose_captures([&](const Capture& capture) { return &capture == stream.capture.get(); });
}

void finish_capture(const std::shared_ptr<Capture>& capture) {
  for (const auto& [handle, context] : driver().contexts) {
    for (const auto& stream : context->streams) {
      if (stream->capture == capture) stream->capture.reset();
    }
  }
  std::erase(driver().captures, capture);
}

void api::begin_modeless_capture(CUstream stream) { begin_capture(stream, CU_STREAM_CAPTURE_MODE_RELAXED); }

void api::begin_capture(CUstream stream, CUstreamCaptureMode mode) {
  begin(stream, mode, std::make_shared<Graph>());
}

void api::begin_capture_to_graph(CUstream stream, CUgraph graph, const CUgraphNode* /*dependencies*/,
                                 const CUgraphEdgeData* /*edges*/, size_t count, CUstreamCaptureMode mode) {
  require(count == 0);
  begin(stream, mode, find(driver().graphs, graph, CUDA_ERROR_INVALID_VALUE));
}

// The graph gets the new work, whatever it had.
void api::begin_recapture(CUstream stream, CUstreamCaptureMode mode, CUgraph graph,
                          CUresult (* /*callback*/)(void*, CUgraphNode, const CUgraphNodeParams*,
                                                    const CUgraphNodeParams*, CUgraphRecaptureStatus),
                          void* /*data*/) {
  begin_capture_to_graph(stream, graph, nullptr, nullptr, 0, mode);
  find(driver().graphs, graph)->work.clear();
}

void api::begin_graphics_capture(CUstream stream, CUstreamCigCaptureParams_st* /*parameters*/) {
  begin_capture(stream, CU_STREAM_CAPTURE_MODE_RELAXED);
}

void api::end_graphics_capture(CUstream stream) { end_capture(stream, nullptr); }

// An end on the wrong thread fails, and yet ends the capture.
void api::end_capture(CUstream handle, CUgraph* graph) {
  const auto stream = stream_of(handle);
  const auto capture = stream->capture;
  if (graph != nullptr) *graph = nullptr;
  require(capture != nullptr, CUDA_ERROR_ILLEGAL_STATE);
  require(capture->origin == stream.get(), CUDA_ERROR_STREAM_CAPTURE_UNMATCHED);
  finish_capture(capture);
  require(capture->mode == CU_STREAM_CAPTURE_MODE_RELAXED || capture->thread == this_thread().id,
          CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD);
  require(!capture->invalidated, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  if (graph != nullptr) *graph = add<CUgraph>(driver().graphs, capture->graph);
}

void api::is_capturing(CUstream handle, CUstreamCaptureStatus* status) {
  const auto stream = stream_of(handle);
  required(status) = CU_STREAM_CAPTURE_STATUS_NONE;
  for (const auto& capture : driver().captures) {
    require(!(stream->legacy && capture->origin->context == stream->context && capture->origin->blocking),
            CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
  }
  if (!stream->capture) return;
  *status =
      stream->capture->invalidated ? CU_STREAM_CAPTURE_STATUS_INVALIDATED : CU_STREAM_CAPTURE_STATUS_ACTIVE;
}

void api::exchange_capture_mode(CUstreamCaptureMode* mode) {
  require(required(mode) <= CU_STREAM_CAPTURE_MODE_RELAXED);
  std::swap(*mode, this_thread().capture_mode);
}

}  // namespace cudasim
