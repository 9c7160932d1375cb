// Streams, the default ones included.
#include "tests/sim/api.h"
#include "tests/sim/dispatch.h"
#include "tests/sim/driver.h"

namespace cudasim {
namespace {

// Per-thread streams, and any capture on them, end with their thread.
struct PerThreadStreams {
  ~PerThreadStreams() {
    if (forked()) return;
    const std::lock_guard lock(driver().mutex);
    for (const auto& [handle, context] : driver().contexts) {
      if (const auto own = context->default_streams.extract(this_thread().id)) retire(*own.mapped());
    }
  }
};

std::shared_ptr<Stream> default_stream(bool per_thread) {
  Context& context = usable_context();
  auto& stream = context.default_streams[per_thread ? this_thread().id : 0];
  if (!stream) {
    stream = new_stream(context, true);
    stream->legacy = !per_thread;
    if (per_thread) {
      thread_local const PerThreadStreams kRetiredAtThreadExit;
    }
  }
  return stream;
}

std::shared_ptr<Stream> waitable_stream(CUstream handle) {
  auto stream = stream_of(handle);
  check_not_capturing(*stream);
  check_unsafe_call();
  check_implicit_wait(*stream);
  return stream;
}

}  // namespace

std::shared_ptr<Stream> new_stream(Context& context, bool blocking) {
  auto& streams = context.root->streams;
  std::erase_if(streams, [](const auto& stream) { return stream->destroyed && stream->queue.empty(); });
  auto stream = streams.emplace_back(std::make_shared<Stream>());
  stream->context = &context;
  stream->blocking = blocking;
  return stream;
}

std::shared_ptr<Stream> stream_of(CUstream handle) {
  if (handle == nullptr) return default_stream(this_thread().per_thread_stream);
  if (handle == CU_STREAM_LEGACY || handle == CU_STREAM_PER_THREAD)
    return default_stream(handle == CU_STREAM_PER_THREAD);
  auto stream = find(driver().streams, handle);
  usable_context(stream->context->handle());
  return stream;
}

void retire(Stream& stream) {
  stream.destroyed = true;
  if (const auto capture = std::move(stream.capture); capture && capture->origin == &stream)
    finish_capture(capture);
}

void abandon(Stream& stream) {
  retire(stream);
  stream.finished += stream.queue.size();
  stream.queue.clear();
}

void api::stream_create(CUstream* stream, unsigned flags) {
  Context& context = usable_context();
  require(stream != nullptr && flags <= CU_STREAM_NON_BLOCKING);
  // A card refuses a stream when it is full. What a stream takes is too little to be counted.
  const int card = device_of(context.device).card;
  require(used_bytes(card) + kPage <= settings().card_bytes[card], CUDA_ERROR_OUT_OF_MEMORY);
  *stream = add<CUstream>(driver().streams, new_stream(context, flags == CU_STREAM_DEFAULT));
}

void api::stream_create_with_priority(CUstream* stream, unsigned flags, int /*priority*/) {
  stream_create(stream, flags);
}

void api::stream_destroy(CUstream stream) {
  retire(*find(driver().streams, stream));
  driver().streams.erase(stream);
}

void api::stream_synchronize(CUstream handle) {
  const auto stream = waitable_stream(handle);
  synchronize(*stream->context, own_work(*stream), {stream.get()});
}

void api::stream_query(CUstream handle) {
  const auto stream = waitable_stream(handle);
  query(*stream->context, own_work(*stream), stream->queries);
}

void api::stream_get_ctx(CUstream stream, CUcontext* context) {
  required(context) = stream_of(stream)->context->handle();
}

void api::stream_get_ctx_v2(CUstream stream, CUcontext* context, CUgreenCtx* green) {
  Context* own = stream_of(stream)->context;
  if (context != nullptr) *context = own->root->handle();
  if (green != nullptr) *green = own != own->root ? reinterpret_cast<CUgreenCtx>(own) : nullptr;
}

void api::stream_get_flags(CUstream handle, unsigned* flags) {
  const auto stream = stream_of(handle);
  check_implicit_wait(*stream);
  check_not_capturing(*stream);
  required(flags) = stream->blocking ? CU_STREAM_DEFAULT : CU_STREAM_NON_BLOCKING;
}

}  // namespace cudasim
