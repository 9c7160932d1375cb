// Streams, events and captures. Work runs only when something waits for it, and then only the work that the
// wait covers. So whatever a program fails to order happens in the wrong order. A card may run it at any
// moment after its submission, so it faults if a mapping that it touches is missing at any such moment.
#pragma once

#include <cuda.h>

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <vector>

namespace cudasim {

struct Context;
struct Stream;

struct Range {
  CUdeviceptr address;
  size_t bytes;
};

struct Work {
  // Runs with the lock held. Returns false to be tried again later, and throws a Refusal for a sticky error.
  std::function<bool(Context&)> run;
  std::vector<Range> touches;
  bool faults = false;
};

// The point at which a stream has finished its first `count` operations.
struct Marker {
  std::shared_ptr<Stream> stream;
  uint64_t count;
};
using Markers = std::vector<Marker>;

bool passed(const Marker& marker);

struct MemoryNode {
  CUgraphNodeType type;  // an allocation or a free
  CUdeviceptr address;
};

// A graph runs its work in the order of capture. Only allocations and frees are nodes.
struct Graph {
  std::vector<Work> work;
  std::vector<std::shared_ptr<MemoryNode>> nodes;
};

// These add a node.
MemoryNode& allocate_in_graph(Graph& graph, CUdevice device, size_t bytes);
MemoryNode& free_in_graph(Graph& graph, CUdeviceptr address);

struct Capture {
  CUstreamCaptureMode mode;
  uint64_t thread;
  Stream* origin;
  std::shared_ptr<Graph> graph;
  bool invalidated = false;
};

struct Stream : std::enable_shared_from_this<Stream> {
  struct Operation {
    Markers after;
    Work work;
  };

  Context* context = nullptr;
  bool legacy = false;
  bool blocking = true;
  bool destroyed = false;
  bool running = false;  // a host function, which runs without the lock
  std::deque<Operation> queue;
  uint64_t finished = 0;
  uint64_t last_use = 0;
  size_t queries = 0;
  std::shared_ptr<Capture> capture;
};

// The work that a wait is about, whether or not it has run by now.
struct Scope {
  const Stream* stream = nullptr;  // null for the whole context
  uint64_t before = UINT64_MAX;    // from new_id
};

struct Event {
  Context* context;
  bool is_timed;
  Markers after;
  Scope scope{nullptr, 0};
  size_t queries = 0;
  std::weak_ptr<Capture> capture;
};

std::shared_ptr<Stream> new_stream(Context& context, bool blocking);
// Resolves the default streams too, and refuses if the stream's context is not usable.
std::shared_ptr<Stream> stream_of(CUstream handle);
// Ends the stream's capture. Its queued work still runs.
void retire(Stream& stream);
// Drops the queued work as well.
void abandon(Stream& stream);

// Queues the work, or adds it to the stream's capture.
void submit(Stream& stream, Work work, Markers after = {});
// Makes the queued work that touches the range end in ILLEGAL_ADDRESS, whatever is mapped there by then.
void fault_pending_work(Range lost);
// What work submitted now would wait for.
Markers all_work(Stream& stream);
// What a wait for the stream covers. A stream inherits the legacy stream's work and its context's barrier
// only with its next operation.
Markers own_work(Stream& stream);
// A primary context's work includes that of its green contexts.
Markers all_work(const Context& context);
void append(Markers& to, const Markers& more);

// Drops the lock while it waits: anything that the caller looked up before may be gone afterwards.
void wait_for(const Markers& markers);
// A wait that the program asked for: reports a sticky error, and lets the async pools shrink.
void synchronize(const Context& context, const Markers& markers, Scope scope = {});
// Never waits. Refuses with NOT_READY until `queries` reaches the setting that makes the work run.
void query(const Context& context, const Markers& markers, size_t& queries);

// These invalidate the captures that forbid the call, and then refuse.
// A call that may wait or allocate, judged by the capture modes:
void check_unsafe_call();
// A wait for the whole context:
void check_context_wait(const Context& context);
// A use of the legacy stream, which would have to wait for captured work:
void check_implicit_wait(const Stream& stream);
// A wait for the stream itself:
void check_not_capturing(const Stream& stream);

void finish_capture(const std::shared_ptr<Capture>& capture);

}  // namespace cudasim
