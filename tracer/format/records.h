// The records of a trace. Each lists its fields once, in file order, for the writer and the reader alike.
// Tags, the order of fields and the values of enumerations never change; new ones go at the end.
//
// A record that defines something comes before its first use. Threads, modules, stacks, Python frames and
// allocations are each numbered from 1 in the order of their records, and 0 stands for none.
#pragma once

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

// NOLINTNEXTLINE(bugprone-macro-parentheses): the arguments are a list
#define HBMSHIM_FIELDS(...)                       \
  auto fields() { return std::tie(__VA_ARGS__); } \
  [[nodiscard]] auto fields() const { return std::tie(__VA_ARGS__); }

namespace hbmshim::trace {

using Id = std::uint32_t;
inline constexpr std::int32_t kHost = -1;  // in the place of a device's ordinal

// The first record.
struct Process {
  static constexpr std::uint8_t kTag = 1;
  std::string host;
  std::uint64_t pid = 0;
  std::int64_t rank = -1;           // -1 without a launcher that gives one
  std::uint64_t start_unix_ns = 0;  // the trace's time 0
  std::vector<std::string> command;
  std::string shim_version;
  HBMSHIM_FIELDS(host, pid, rank, start_unix_ns, command, shim_version)
};

struct Device {
  static constexpr std::uint8_t kTag = 2;
  std::int32_t ordinal = 0;
  std::string uuid;
  std::string name;
  std::uint64_t card_bytes = 0;
  HBMSHIM_FIELDS(ordinal, uuid, name, card_bytes)
};

struct Thread {
  static constexpr std::uint8_t kTag = 3;
  std::uint64_t tid = 0;
  std::string name;
  HBMSHIM_FIELDS(tid, name)
};

// The program or a library, as it was loaded when a stack first passed through it.
struct Module {
  static constexpr std::uint8_t kTag = 4;
  std::string path;
  std::string build_id;  // raw bytes; empty if it has none, and the next two then identify the file
  std::uint64_t file_bytes = 0;
  std::uint64_t modified_unix_ns = 0;
  std::uint64_t load_bias = 0;
  HBMSHIM_FIELDS(path, build_id, file_bytes, modified_unix_ns, load_bias)
};

struct NativeFrame {
  Id module = 0;
  std::uint64_t address = 0;  // a return address, less the module's load bias
  HBMSHIM_FIELDS(module, address)
};

struct NativeStack {
  static constexpr std::uint8_t kTag = 5;
  std::vector<NativeFrame> frames;  // innermost first, from the caller of the hooked function on
  bool cut = false;                 // outer frames are missing
  HBMSHIM_FIELDS(frames, cut)
};

struct PythonFrame {
  static constexpr std::uint8_t kTag = 6;
  std::string file;
  std::string function;
  std::uint32_t line = 0;  // 0: unknown
  HBMSHIM_FIELDS(file, function, line)
};

// Why a process with an interpreter has no Python frames for a call.
enum class PythonGap : std::uint8_t {
  kNone,
  kNoPythonThread,  // the thread runs no Python code, as PyTorch's backward threads do not
  kUnknownInterpreter,
  kShuttingDown,
};

struct PythonStack {
  static constexpr std::uint8_t kTag = 7;
  std::vector<Id> frames;  // innermost first
  bool cut = false;
  PythonGap gap = PythonGap::kNone;
  HBMSHIM_FIELDS(frames, cut, gap)
};

// Who made a call.
struct Origin {
  Id thread = 0;
  Id native = 0;
  Id python = 0;  // 0 in a process without an interpreter
  HBMSHIM_FIELDS(thread, native, python)
};

enum class Route : std::uint8_t {
  kPool,
  kDriver,  // cuMemAlloc that the driver served
  kStreamOrdered,
  kManaged,
  kVmm,    // `address` is the handle
  kArray,  // the same
  kGraph,
  kPinnedHost,
  kGrowable,  // one pool chunk of a growable buffer, at its address in the pool
  kWindow,
  kSpill,  // cuMemAlloc that the card could not hold; like a window, it lies outside the pool
};
inline constexpr std::size_t kRouteCount = 11;

struct Allocation {
  static constexpr std::uint8_t kTag = 8;
  Origin origin;
  Route route = Route::kPool;
  std::int32_t device = 0;  // or kHost: then its bytes are not device bytes
  std::uint64_t address = 0;
  std::uint64_t requested = 0;
  std::uint64_t taken = 0;    // as rounded
  std::uint64_t spilled = 0;  // the part of `taken` that host memory backs
  HBMSHIM_FIELDS(origin, route, device, address, requested, taken, spilled)
};

enum class FreeCause : std::uint8_t {
  kCall,
  kContextEnded,  // the program never freed it, but it is gone
};

struct Free {
  static constexpr std::uint8_t kTag = 9;
  Id thread = 0;
  std::uint64_t age = 0;  // how many allocations were recorded after this one
  FreeCause cause = FreeCause::kCall;
  HBMSHIM_FIELDS(thread, age, cause)
};

// A call that answered "out of memory".
struct Refusal {
  static constexpr std::uint8_t kTag = 10;
  Origin origin;
  Route route = Route::kPool;
  std::int32_t device = 0;
  std::uint64_t requested = 0;
  bool by_limit = false;  // else by the card
  HBMSHIM_FIELDS(origin, route, device, requested, by_limit)
};

struct PoolOpened {
  static constexpr std::uint8_t kTag = 11;
  std::int32_t device = 0;
  std::uint64_t base = 0;  // slot n starts at base + n * chunk_bytes
  std::uint64_t chunk_bytes = 0;
  HBMSHIM_FIELDS(device, base, chunk_bytes)
};

enum class ChunkChange : std::uint8_t { kCreated, kGivenBack, kMovedOut, kMovedIn };

// A remap is kMovedOut at one slot, then kMovedIn at another.
struct Chunk {
  static constexpr std::uint8_t kTag = 12;
  std::int32_t device = 0;
  std::uint64_t slot = 0;
  ChunkChange change = ChunkChange::kCreated;
  HBMSHIM_FIELDS(device, slot, change)
};

// What the process holds on a card besides its pool, whenever that has changed. With the pool's chunks on the
// card, `fixed`, `reserves` and `overhead` add up to nvidia-smi's figure for the process.
struct Sample {
  static constexpr std::uint8_t kTag = 13;
  std::int32_t device = 0;
  std::uint64_t fixed = 0;     // for kDriver, kVmm, kArray, kWindow and kSpill, in whole pages
  std::uint64_t reserves = 0;  // for kStreamOrdered and kGraph, in use or not
  std::uint64_t overhead = 0;  // contexts, modules, kernel stacks
  bool estimated = false;      // NVML had no figure for the process
  std::uint64_t limit = 0;     // 0: none
  HBMSHIM_FIELDS(device, fixed, reserves, overhead, estimated, limit)

  bool operator==(const Sample&) const = default;
};

enum class MarkKind : std::uint8_t { kInstant, kRangeBegin, kRangeEnd };

// Ranges nest within a thread, and an end has no name.
struct Mark {
  static constexpr std::uint8_t kTag = 14;
  Id thread = 0;
  MarkKind kind = MarkKind::kInstant;
  std::string name;
  HBMSHIM_FIELDS(thread, kind, name)
};

// A part of one chunk is no longer mapped. Once all of it has gone, a Chunk with kGivenBack follows.
struct PagesGone {
  static constexpr std::uint8_t kTag = 15;
  std::int32_t device = 0;
  std::uint64_t offset = 0;  // from the pool's base
  std::uint64_t bytes = 0;
  HBMSHIM_FIELDS(device, offset, bytes)
};

// The program's GPU calls were held back until now, so that chunks could be split. It follows the PagesGone
// of those splits.
struct Pause {
  static constexpr std::uint8_t kTag = 16;
  std::int32_t device = 0;
  std::uint64_t duration_ns = 0;
  std::uint64_t splits = 0;  // 0: it gave up
  std::uint64_t moved = 0;   // live bytes that were copied
  std::uint64_t freed = 0;   // bytes of holes that went back to the driver
  HBMSHIM_FIELDS(device, duration_ns, splits, moved, freed)
};

enum class SwapEvent : std::uint8_t {
  kSwapped,    // its next GPU call brings it back
  kSuspended,  // until it is resumed
  kReturned,
  kStayed,  // an attempt to leave has failed
};

// Memory has left the card, or come back. The pool's chunks keep their slots meanwhile.
struct Swap {
  static constexpr std::uint8_t kTag = 17;
  std::int32_t device = 0;
  SwapEvent event = SwapEvent::kSwapped;
  std::uint64_t duration_ns = 0;  // of the move, which has ended now
  std::uint64_t held_ns = 0;      // for kReturned: since the first GPU call that had to wait
  std::uint64_t copied = 0;
  std::uint64_t not_copied = 0;  // unchanged, or all zero
  std::uint64_t swapped = 0;     // all that is off the card now
  std::uint64_t pinned = 0;      // stays, as something else can reach it
  std::string obstacle;          // for kStayed
  HBMSHIM_FIELDS(device, event, duration_ns, held_ns, copied, not_copied, swapped, pinned, obstacle)
};

// The program has called exit, or returned from main.
struct Exit {
  static constexpr std::uint8_t kTag = 18;
  std::int32_t status = 0;
  HBMSHIM_FIELDS(status)
};

}  // namespace hbmshim::trace
