// Primary and ordinary contexts, and each thread's stack of them.
#include <algorithm>

#include "tests/sim/api.h"
#include "tests/sim/driver.h"

namespace cudasim {

void api::primary_retain(CUcontext* context, CUdevice device) {
  require(context != nullptr);
  Device& state = device_of(device);
  if (state.primary == nullptr) state.primary = &new_context(device);
  activate(*state.primary);
  ++state.primary_references;
  *context = state.primary->handle();
}

void api::primary_release(CUdevice device) {
  Device& state = device_of(device);
  require(state.primary_references > 0, CUDA_ERROR_INVALID_CONTEXT);
  if (--state.primary_references == 0) deactivate(*state.primary);
}

// The references stay, and the next retain brings the context back under the same handle.
void api::primary_reset(CUdevice device) {
  if (Context* primary = device_of(device).primary) deactivate(*primary);
}

void api::primary_get_state(CUdevice device, unsigned* flags, int* active) {
  const Context* primary = device_of(device).primary;
  required(flags) = 0;
  required(active) = primary != nullptr && primary->active ? 1 : 0;
}

void api::ctx_create(CUcontext* context, unsigned flags, CUdevice device) {
  require(context != nullptr && (flags & ~CU_CTX_FLAGS_MASK) == 0);
  Context& created = new_context(device);
  activate(created);
  *context = created.handle();
  ctx_push(*context);
}

void api::ctx_create_v3(CUcontext* context, CUexecAffinityParam* /*affinity*/, int /*count*/, unsigned flags,
                        CUdevice device) {
  ctx_create(context, flags, device);
}

void api::ctx_create_v4(CUcontext* context, CUctxCreateParams* /*parameters*/, unsigned flags,
                        CUdevice device) {
  ctx_create(context, flags, device);
}

void api::ctx_destroy(CUcontext handle) {
  require(handle != nullptr);
  Context& context = live_context(handle);
  require(context.root != device_of(context.device).primary, CUDA_ERROR_INVALID_CONTEXT);
  deactivate(context);
  if (this_thread().top() == &context) --this_thread().depth;
}

void api::ctx_push(CUcontext context) {
  require(context != nullptr);
  Context* pushed = find(driver().contexts, context, CUDA_ERROR_INVALID_CONTEXT).get();
  Thread& thread = this_thread();
  if (thread.depth == thread.contexts.size()) die("cuCtxPushCurrent", "pushes are not matched by pops");
  thread.contexts[thread.depth++] = pushed;
}

void api::ctx_pop(CUcontext* context) {
  require(this_thread().depth > 0, CUDA_ERROR_INVALID_CONTEXT);
  if (context != nullptr) ctx_get_current(context);
  --this_thread().depth;
}

void api::ctx_set_current(CUcontext context) {
  if (context != nullptr) find(driver().contexts, context, CUDA_ERROR_INVALID_CONTEXT);
  if (this_thread().depth > 0) --this_thread().depth;
  if (context != nullptr) ctx_push(context);
}

void api::ctx_get_current(CUcontext* context) {
  required(context) = reinterpret_cast<CUcontext>(this_thread().top());
}

void api::ctx_get_device(CUdevice* device) { ctx_get_device_v2(device, nullptr); }

void api::ctx_get_device_v2(CUdevice* device, CUcontext context) {
  required(device) = live_context(context).device;
}

void api::ctx_get_id(CUcontext context, unsigned long long* id) { required(id) = live_context(context).id; }

void api::ctx_synchronize() { ctx_synchronize_v2(nullptr); }

void api::ctx_synchronize_v2(CUcontext handle) {
  const Context& context = usable_context(handle);
  check_context_wait(context);
  synchronize(context, all_work(context));
}

void api::ctx_set_limit(CUlimit limit, size_t value) {
  Context& context = *usable_context().root;
  require(context.limits.contains(limit), CUDA_ERROR_UNSUPPORTED_LIMIT);
  if (limit == CU_LIMIT_STACK_SIZE) return set_stack_size(context, value);
  context.limits[limit] = value;
}

void api::ctx_get_limit(size_t* value, CUlimit limit) {
  Context& context = *usable_context().root;
  require(context.limits.contains(limit), CUDA_ERROR_UNSUPPORTED_LIMIT);
  required(value) = context.limits[limit];
}

void api::ctx_enable_peer_access(CUcontext handle, unsigned flags) {
  Context& context = *usable_context().root;
  require(handle != nullptr, CUDA_ERROR_INVALID_CONTEXT);
  require(flags == 0);
  Context* peer = live_context(handle).root;
  require(can_access_peer(context.device, peer->device), CUDA_ERROR_PEER_ACCESS_UNSUPPORTED);
  require(std::count(context.peers.begin(), context.peers.end(), peer) == 0,
          CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED);
  context.peers.push_back(peer);
}

void api::ctx_disable_peer_access(CUcontext handle) {
  Context& context = *usable_context().root;
  require(handle != nullptr, CUDA_ERROR_INVALID_CONTEXT);
  wait_for(all_work(context));
  require(std::erase(context.peers, live_context(handle).root) != 0, CUDA_ERROR_PEER_ACCESS_NOT_ENABLED);
}

}  // namespace cudasim
