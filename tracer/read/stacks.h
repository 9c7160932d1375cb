// Frames, stacks and call sites, with names. One table serves all processes of an analysis, and holds
// nothing that depends on where a library was loaded: equal code has equal ids in every rank.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tracer/format/records.h"

namespace hbmshim::analysis {

// Indexes into the vectors of Stacks.
using FrameId = std::uint32_t;
using StackId = std::uint32_t;
using SiteId = std::uint32_t;

// Whose code a frame is.
enum class Role : std::uint8_t {
  kUser,
  kLibrary,   // a framework, an installed Python package, the standard library, a system header
  kPlumbing,  // the CUDA runtime, the driver, the interpreter, the shim, the C library: folded away
};

// All texts are printable (shim/config/printable.h), so they are valid UTF-8 without control characters.
struct Frame {
  bool python = false;
  bool inlined = false;  // into the next frame of the stack
  Role role = Role::kUser;
  std::string function;      // demangled; empty if unknown
  std::string file;          // empty if unknown
  std::uint32_t line = 0;    // 0: unknown
  std::string module;        // the path of the program or library; empty for Python and for generated code
  std::uint64_t offset = 0;  // of the return address, as the module's file counts addresses

  // The function, or else "libfoo.so+0x1a2b".
  [[nodiscard]] std::string name() const;
  // "step at train.py:12", "step in libfoo.so+0x1a2b" or "libfoo.so+0x1a2b".
  [[nodiscard]] std::string text() const;
  // The same, but a long C++ name loses its template arguments and parameters.
  [[nodiscard]] std::string short_text() const;
};

struct Stack {
  // Innermost first: all native frames, then all Python frames.
  std::vector<FrameId> frames;
  // The same without plumbing. With Python frames, the native ones end where the interpreter begins, so this
  // is one chain of calls, as a flame graph needs. Never empty.
  std::vector<FrameId> folded;
  std::size_t own = 0;  // folded[own] is the user's own line; the frames before it are libraries'
  // folded[inner] is the line of Python inside that call which says most: the model's, or the optimizer's. It
  // is `own` if there is none.
  std::size_t inner = 0;
  SiteId site = 0;
  std::string library;  // that made the call: "NCCL", "cuBLAS", "PyTorch", "program", "libfoo.so"
  trace::PythonGap gap = trace::PythonGap::kNone;
  bool cut = false;  // outer frames are missing
};

// The user's own line, which many stacks may share.
struct Site {
  FrameId frame = 0;
  std::string key;  // the same in every run of the same code; not for showing
};

struct Stacks {
  std::vector<Frame> frames;
  std::vector<Stack> stacks;
  std::vector<Site> sites;

  [[nodiscard]] const Frame& frame_of_site(SiteId site) const { return frames[sites[site].frame]; }
  [[nodiscard]] const Frame& own_frame(StackId stack) const { return frame_of_site(stacks[stack].site); }
};

// Why a stack has no Python frames, as a phrase; empty for PythonGap::kNone.
std::string explain(trace::PythonGap gap);

}  // namespace hbmshim::analysis
