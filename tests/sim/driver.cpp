#include "tests/sim/driver.h"

#include <algorithm>
#include <climits>

#include "shim/driver/newer_cuda.h"

namespace cudasim {
namespace {

constexpr size_t kDefaultStack = 1024;

template <typename T>
void drop_owned(Objects<T>& objects, const Context& context) {
  std::erase_if(objects, [&](const auto& entry) { return entry.second->context->root == &context; });
}

}  // namespace

Device::Device(CUdevice ordinal, int physical_card)
    : card(physical_card),
      default_pool(std::make_shared<AsyncPool>(ordinal, card)),
      current_pool(default_pool),
      graph_memory(std::make_shared<AsyncPool>(ordinal, card)) {
  add<CUmemoryPool>(driver().pools, default_pool);
}

Resource::Resource(Context& owner, size_t bytes)
    : context(&owner), charge(device_of(owner.device).card, bytes) {}

Driver& driver() {
  static auto* const kDriver = new Driver;
  return *kDriver;
}

Thread& this_thread() {
  thread_local Thread thread{};
  if (thread.id == 0) thread.id = new_id();
  return thread;
}

Device& device_of(CUdevice device) {
  require(static_cast<size_t>(device) < driver().devices.size(), CUDA_ERROR_INVALID_DEVICE);
  return *driver().devices[device];
}

Context& live_context(CUcontext handle) {
  Context* context = handle == nullptr ? this_thread().top()
                                       : find(driver().contexts, handle, CUDA_ERROR_INVALID_CONTEXT).get();
  require(context != nullptr, CUDA_ERROR_INVALID_CONTEXT);
  require(context->active && context->root->active, CUDA_ERROR_CONTEXT_IS_DESTROYED);
  return *context;
}

Context& usable_context(CUcontext handle) {
  Context& context = live_context(handle);
  refuse_if_spoilt(context);
  return context;
}

void refuse_if_spoilt(const Context& context) {
  if (const CUresult error = device_of(context.device).sticky_error) refuse(error);
}

bool can_access_peer(CUdevice from, CUdevice to) { return from != to && settings().peers; }

CUdevice device_for_card(int card) {
  for (size_t device = 0; device < driver().devices.size(); ++device) {
    if (driver().devices[device]->card == card) return static_cast<CUdevice>(device);
  }
  return kHiddenDevice;
}

CUdevice device_around(const CUmemLocation& location) {
  if (location.type == hbmshim::driver::kLocalityDomain && driver_version() >= 13050) {
    constexpr int kDomains = 2;
    require(location.id >> CHAR_BIT < kDomains);
    return location.id & UCHAR_MAX;
  }
  require(location.type == CU_MEM_LOCATION_TYPE_DEVICE);
  return location.id;
}

// A real context takes about 2 KiB for each thread.
size_t multiprocessors() { return std::max<size_t>(settings().context_bytes / (4 * kMiB), 8); }

Context& new_context(CUdevice device) {
  auto* context = add<Context*>(driver().contexts, std::make_shared<Context>());
  context->device = device;
  return *context;
}

void activate(Context& context) {
  refuse_if_spoilt(context);
  if (context.active) return;
  const int card = device_of(context.device).card;
  // An H200 gives this answer with 33 MiB free, and "out of memory" with 31 and with 35.
  const size_t free = settings().card_bytes.at(card) - used_bytes(card);
  require(free >= settings().context_bytes || free / kPage != 16, CUDA_ERROR_UNKNOWN);
  context.overhead = std::make_unique<Charge>(card, settings().context_bytes);
  context.limits = {{CU_LIMIT_STACK_SIZE, kDefaultStack},
                    {CU_LIMIT_PRINTF_FIFO_SIZE, 8 * kMiB},
                    {CU_LIMIT_MALLOC_HEAP_SIZE, 8 * kMiB}};
  context.id = new_id();
  context.active = true;
}

void deactivate(Context& context) {
  if (!context.active) return;
  wait_for(all_work(context));
  for (const auto& stream : context.streams) abandon(*stream);
  drop_owned(driver().streams, context);
  drop_owned(driver().events, context);
  drop_owned(driver().arrays, context);
  drop_owned(driver().modules, context);
  std::erase_if(driver().registered, [&](const auto& entry) { return entry.second.context == &context; });
  std::erase_if(driver().regions, [&](const auto& entry) { return entry.second.context == &context; });
  for (const auto& [handle, other] : driver().contexts) {
    std::erase(other->peers, &context);
    if (other->root != &context) continue;
    other->active = false;
    other->default_streams.clear();
    other->barrier.clear();
  }
  context.streams.clear();
  context.peers.clear();
  context.imports.clear();
  context.overhead.reset();
  settle_frees([&](const AsyncPool::Free& free) { return free.done.stream->context->root == &context; });
  device_of(context.device).graph_memory->trim(0);
}

void set_stack_size(Context& context, size_t bytes) {
  require(bytes <= kMiB / 2);
  const size_t threads = multiprocessors() * kThreadsPerMultiprocessor;
  const size_t stacks = bytes > kDefaultStack ? round_up((bytes - kDefaultStack) * threads, kPage) : 0;
  context.root->overhead->resize(settings().context_bytes + stacks);
  context.root->limits[CU_LIMIT_STACK_SIZE] = bytes;
}

}  // namespace cudasim
