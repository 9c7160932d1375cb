// The state of the simulated driver in one process. One lock guards it all, and is dropped for every wait.
#pragma once

#include <cuda.h>

#include <array>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "tests/sim/error.h"
#include "tests/sim/memory.h"
#include "tests/sim/work.h"

namespace cudasim {

// Never deleted, so that a stale handle gets the driver's error and a waiting thread keeps a valid object.
struct Context {
  CUdevice device = 0;
  Context* root = this;  // of a green context: the primary one, which owns its memory and streams
  bool active = false;
  unsigned long long id = 0;
  std::unique_ptr<Charge> overhead;  // grows with the stack size
  std::map<CUlimit, size_t> limits;
  std::vector<Context*> peers;  // the contexts whose memory this one may reach
  std::vector<std::shared_ptr<Stream>> streams;
  std::map<uint64_t, std::shared_ptr<Stream>> default_streams;  // by thread id; 0 is the legacy stream
  Markers barrier;                                              // what all later work waits for
  std::vector<std::weak_ptr<Extent>> slabs;                     // of small blocks
  std::map<uint64_t, std::weak_ptr<Extent>> imports;            // by the id of their memory

  CUcontext handle() { return reinterpret_cast<CUcontext>(this); }
};

struct Device {
  Device(CUdevice ordinal, int physical_card);

  int card;
  Context* primary = nullptr;
  int primary_references = 0;
  // An illegal access spoils all of the process's contexts on the device, and a reset does not cure it.
  CUresult sticky_error = CUDA_SUCCESS;
  std::shared_ptr<AsyncPool> default_pool;
  std::shared_ptr<AsyncPool> current_pool;
  std::shared_ptr<AsyncPool> graph_memory;
};

// An array or a module: takes memory, but has no address.
struct Resource {
  Resource(Context& owner, size_t bytes);

  Context* context;
  Charge charge;
  std::map<std::string, CUdeviceptr> variables;  // a module's __managed__ ones
};

// Objects by the handle that a program knows them by.
template <typename T>
using Objects = std::map<const void*, std::shared_ptr<T>>;

template <typename Handle, typename T>
Handle add(Objects<T>& objects, std::shared_ptr<T> object) {
  T* address = object.get();
  objects[address] = std::move(object);
  return reinterpret_cast<Handle>(address);
}

template <typename T>
std::shared_ptr<T> find(const Objects<T>& objects, const void* handle,
                        CUresult otherwise = CUDA_ERROR_INVALID_HANDLE) {
  const auto found = objects.find(handle);
  require(found != objects.end(), otherwise);
  return found->second;
}

struct Driver {
  std::mutex mutex;
  std::vector<std::unique_ptr<Device>> devices;
  Objects<Context> contexts;
  Objects<Stream> streams;
  Objects<Event> events;
  Objects<Graph> graphs;
  Objects<Graph> executable_graphs;
  Objects<MemoryNode> nodes;
  Objects<AsyncPool> pools;
  Objects<Resource> arrays;
  Objects<Resource> modules;
  // From cuMemHostRegister, by address. A copy to or from such memory does not wait.
  struct Registered {
    size_t bytes;
    const Context* context;
  };
  std::map<CUdeviceptr, Registered> registered;
  std::vector<std::shared_ptr<Capture>> captures;
  RangeAllocator addresses{kFirstDeviceAddress, kDeviceAddressBytes};
  std::map<CUdeviceptr, Region> regions;
  std::map<CUdeviceptr, size_t> reservations;
  std::map<CUmemGenericAllocationHandle, Handle> handles;
  uint64_t last_id = 0;
};

Driver& driver();
inline uint64_t new_id() { return ++driver().last_id; }

// Has no destructor, since exit handlers call the driver after a thread's destructors have run.
struct Thread {
  uint64_t id;
  std::array<Context*, 64> contexts;
  size_t depth;
  CUstreamCaptureMode capture_mode;
  bool per_thread_stream;  // what a null stream means in the call in progress

  [[nodiscard]] Context* top() const { return depth == 0 ? nullptr : contexts[depth - 1]; }
};

Thread& this_thread();

// Each of these refuses as the driver does.
Device& device_of(CUdevice device);
// The context must exist and not be destroyed. Null stands for the current one.
Context& live_context(CUcontext handle);
// The same, and it must have no sticky error.
Context& usable_context(CUcontext handle = nullptr);
void refuse_if_spoilt(const Context& context);

bool can_access_peer(CUdevice from, CUdevice to);
// The device that shows this card to the process. Memory can be imported from a card that has none.
inline constexpr CUdevice kHiddenDevice = -2;
CUdevice device_for_card(int card);
// Refuses a location that is neither a device nor one of its locality domains.
CUdevice device_around(const CUmemLocation& location);

inline constexpr int kThreadsPerMultiprocessor = 2048;
size_t multiprocessors();

Context& new_context(CUdevice device);
void activate(Context& context);
// Waits for the context's work, then frees all that it owns.
void deactivate(Context& context);
// Takes memory for the stacks of all resident threads.
void set_stack_size(Context& context, size_t bytes);

}  // namespace cudasim
