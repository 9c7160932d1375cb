// Green contexts: each has streams of its own, and shares all else with the primary context.
#include "tests/sim/api.h"
#include "tests/sim/driver.h"

namespace cudasim {
namespace {

constexpr unsigned kSmGroup = 8;

CUdevResource sm_resource(unsigned count) {
  CUdevResource resource{};
  resource.type = CU_DEV_RESOURCE_TYPE_SM;
  resource.sm = {count, kSmGroup, kSmGroup};
  return resource;
}

// All descriptors are alike, since nothing here runs on SMs.
CUdevResourceDesc descriptor() { return reinterpret_cast<CUdevResourceDesc>(&driver()); }

Context& green_context(CUgreenCtx handle) {
  Context& context = *find(driver().contexts, handle, CUDA_ERROR_INVALID_CONTEXT);
  require(context.root != &context, CUDA_ERROR_INVALID_CONTEXT);
  return live_context(context.handle());
}

}  // namespace

void api::device_get_resource(CUdevice device, CUdevResource* resource, CUdevResourceType type) {
  require(type == CU_DEV_RESOURCE_TYPE_SM);
  int count = 0;
  device_get_attribute(&count, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device);
  required(resource) = sm_resource(count);
}

void api::resource_split(CUdevResource* groups, unsigned* count, const CUdevResource* input,
                         CUdevResource* rest, unsigned /*flags*/, unsigned minimum) {
  const unsigned total = required(input).sm.smCount;
  const auto each = static_cast<unsigned>(round_up(std::max(minimum, 1U), kSmGroup));
  required(count) = groups == nullptr ? total / each : std::min(required(count), total / each);
  for (unsigned group = 0; groups != nullptr && group < *count; ++group) groups[group] = sm_resource(each);
  if (rest != nullptr) *rest = sm_resource(total - *count * each);
}

void api::resource_describe(CUdevResourceDesc* description, CUdevResource* resources, unsigned count) {
  require(resources != nullptr && count != 0);
  required(description) = descriptor();
}

void api::green_create(CUgreenCtx* green, CUdevResourceDesc description, CUdevice device, unsigned flags) {
  require(green != nullptr && description == descriptor() && flags == CU_GREEN_CTX_DEFAULT_STREAM);
  CUcontext primary = nullptr;
  primary_retain(&primary, device);
  Context& context = new_context(device);
  context.root = &live_context(primary);
  context.id = new_id();
  context.active = true;
  *green = reinterpret_cast<CUgreenCtx>(&context);
}

void api::green_destroy(CUgreenCtx green) {
  Context& context = green_context(green);
  wait_for(all_work(context));
  context.active = false;
  primary_release(context.device);
}

void api::ctx_from_green(CUcontext* context, CUgreenCtx green) {
  required(context) = green_context(green).handle();
}

void api::green_record_event(CUgreenCtx green, CUevent event) {
  ctx_record_event(green_context(green).handle(), event);
}

void api::green_stream_create(CUstream* stream, CUgreenCtx green, unsigned flags, int /*priority*/) {
  require(stream != nullptr && flags == CU_STREAM_NON_BLOCKING);
  *stream = add<CUstream>(driver().streams, new_stream(green_context(green), false));
}

}  // namespace cudasim
