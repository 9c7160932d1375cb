// Gives the calling thread's Python stack a number, and records each stack and each frame once.
#pragma once

#include <atomic>
#include <deque>
#include <unordered_map>

#include "shim/base/flat_index.h"
#include "tracer/record/clues.h"
#include "tracer/record/interpreter.h"
#include "tracer/record/journal.h"
#include "tracer/record/loaded_modules.h"

namespace hbmshim::trace {

// Thread-safe. It may call the loader, so no lock of ours may be held.
class PythonStacks {
 public:
  static constexpr std::size_t kDeepest = 256;

  explicit PythonStacks(Journal& journal) : journal_(journal) {}

  // Looks for an interpreter in the program.
  void open();

  struct Captured {
    Id id = 0;  // 0 without an interpreter
    bool has_frames = false;
  };
  Captured capture(const LoaderCounts& counts);

  // The innermost frame that is not in an installed package. Empty for a stack without frames.
  std::string describe(Id stack);
  Clues clues(Id stack, const Journal::Lock& /*lock*/) const {
    return stack != 0 ? stacks_[stack - 1].clues : Clues{};
  }

 private:
  struct Known {
    Id users_frame = 0;
    Clues clues;
  };

  void look_for_library();
  void look_in(void* library);
  Id walk(const Interpreter& interpreter, const char* innermost);
  Id stack_id(const PythonStack& stack, const Journal::Lock& lock);

  Journal& journal_;
  std::atomic<const Interpreter*> interpreter_ = nullptr;  // never freed
  std::atomic<std::uint64_t> searched_loads_ = 0;

  // The journal's lock guards the rest.
  FlatIndex by_identities_;
  std::unordered_map<std::uint64_t, Id> by_frames_;
  std::unordered_map<std::uint64_t, Id> frames_by_text_;
  std::deque<PythonFrame> frames_;
  std::deque<Known> stacks_;
};

}  // namespace hbmshim::trace
