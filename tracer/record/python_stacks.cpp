#include "tracer/record/python_stacks.h"

#include <dlfcn.h>

#include <algorithm>

#include "shim/base/hash.h"
#include "tracer/record/frame_guard.h"

namespace hbmshim::trace {
namespace {

bool is_installed(std::string_view file) {
  return file.starts_with("<frozen ") || file.find("/site-packages/") != std::string_view::npos ||
         file.find("/dist-packages/") != std::string_view::npos ||
         file.find("/lib/python3.") != std::string_view::npos;
}

}  // namespace

void PythonStacks::open() { look_in(RTLD_DEFAULT); }

PythonStacks::Captured PythonStacks::capture(const LoaderCounts& counts) {
  if (interpreter_ == nullptr && searched_loads_ != counts.loads) {
    searched_loads_ = counts.loads;
    look_for_library();
  }
  const Interpreter* interpreter = interpreter_;
  if (interpreter == nullptr) return {};

  PythonGap gap = PythonGap::kUnknownInterpreter;
  if (interpreter->is_understood()) {
    const FrameGuard guard;
    if (const char* innermost = guard ? interpreter->innermost() : nullptr) {
      if (const Id id = walk(*interpreter, innermost)) return {id, true};
    }
    gap = guard ? PythonGap::kNoPythonThread : PythonGap::kShuttingDown;
  }
  return {stack_id({.gap = gap}, Journal::Lock(journal_))};
}

std::string PythonStacks::describe(Id stack) {
  const Journal::Lock lock(journal_);
  if (stack == 0 || stacks_[stack - 1].users_frame == 0) return {};
  const PythonFrame& frame = frames_[stacks_[stack - 1].users_frame - 1];
  return frame.function + " at " + frame.file + ":" + std::to_string(frame.line);
}

// For a program that loads an interpreter as a plug-in. The handle is kept, so that it stays loaded.
void PythonStacks::look_for_library() {
  for (const LoadedModule& module : loaded_modules()) {
    if (module.name.find("libpython3.") == std::string::npos) continue;
    if (void* library = dlopen(module.name.c_str(), RTLD_LAZY | RTLD_NOLOAD)) look_in(library);
  }
}

// No thread waits for another here, as that one may be waiting for the loader's lock.
void PythonStacks::look_in(void* library) {
  const auto found = interpreter_ == nullptr ? Interpreter::find(library) : std::nullopt;
  if (!found) return;
  const auto* made = new Interpreter(*found);
  if (const Interpreter* none = nullptr; !interpreter_.compare_exchange_strong(none, made)) delete made;
}

// 0 if none of the frames is one that Python would show.
Id PythonStacks::walk(const Interpreter& interpreter, const char* innermost) {
  const auto each_frame = [&](const auto& visit) {
    const char* cursor = innermost;
    std::size_t depth = 0;
    while (const auto frame = interpreter.next(cursor)) {
      if (++depth > kDeepest) break;
      visit(*frame);
    }
    return depth;
  };
  FrameGuard::arm();
  Hash identities;
  const std::size_t depth =
      each_frame([&](const auto& frame) { identities.add(interpreter.identity(frame)); });
  if (depth == 0) return 0;
  identities.add(depth);
  {
    const Journal::Lock lock(journal_);
    if (const auto known = by_identities_.find(identities.value())) return *known;
  }

  std::vector<PythonFrame> texts;
  each_frame([&](const auto& frame) { texts.push_back(interpreter.text_of(frame)); });
  PythonStack stack{.cut = depth > kDeepest};
  const Journal::Lock lock(journal_);
  for (const PythonFrame& frame : texts) {
    Id& id = frames_by_text_[Hash().add(frame.file).add(frame.function).add(frame.line).value()];
    if (id == 0) {
      frames_.push_back(frame);
      id = static_cast<Id>(frames_.size());
      lock.write(frame);
    }
    stack.frames.push_back(id);
  }
  return by_identities_.find_or(identities.value(), [&] { return stack_id(stack, lock); });
}

Id PythonStacks::stack_id(const PythonStack& stack, const Journal::Lock& lock) {
  Hash hash = Hash().add(static_cast<std::uint64_t>(stack.gap)).add(stack.cut ? 1 : 0);
  for (const Id frame : stack.frames) hash.add(frame);
  Id& id = by_frames_[hash.value()];
  if (id != 0) return id;

  auto users =
      std::ranges::find_if(stack.frames, [&](Id frame) { return !is_installed(frames_[frame - 1].file); });
  if (users == stack.frames.end()) users = stack.frames.begin();
  std::vector<const PythonFrame*> texts;
  texts.reserve(stack.frames.size());
  for (const Id frame : stack.frames) texts.push_back(&frames_[frame - 1]);
  stacks_.push_back({users != stack.frames.end() ? *users : 0, clues_in(texts)});
  stacks_.back().clues.is_of_autograd_thread = stack.gap == PythonGap::kNoPythonThread;
  lock.write(stack);
  return id = static_cast<Id>(stacks_.size());
}

}  // namespace hbmshim::trace
