// Reads the calling thread's Python frames, without the GIL and without a link to libpython. A thread that is
// inside a hook cannot change its own frames, and they keep their code alive.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "tracer/format/records.h"
#include "tracer/record/python_layouts.h"

namespace hbmshim::trace {

class Interpreter {
 public:
  struct Frame {
    const char* code;
    int instruction;  // in bytes
  };

  // The one that dlsym finds under `library`, if any. Calls the loader.
  static std::optional<Interpreter> find(void* library);

  // If not, nothing else may be called.
  [[nodiscard]] bool is_understood() const { return layout_ != nullptr; }

  // Null if the thread runs no Python code. A FrameGuard must be held from here on.
  [[nodiscard]] const char* innermost() const;
  // The first frame from `cursor` on that Python itself would show. Moves `cursor` past it.
  std::optional<Frame> next(const char*& cursor) const;

  // Differs between frames whose text differs, though their code may have had the same address.
  [[nodiscard]] std::uint64_t identity(const Frame& frame) const;
  [[nodiscard]] PythonFrame text_of(const Frame& frame) const;

 private:
  struct Text {
    std::string_view units;
    std::size_t width = 1;
  };

  [[nodiscard]] Text string_at(const char* object, int field) const;
  [[nodiscard]] std::string utf8_at(const char* object, int field) const;

  const PythonLayout* layout_ = nullptr;
  const void* code_type_ = nullptr;
  const char* (*thread_state_)() = nullptr;
  int (*line_of_)(const char* code, int instruction) = nullptr;
};

}  // namespace hbmshim::trace
