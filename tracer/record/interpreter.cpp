#include "tracer/record/interpreter.h"

#include <dlfcn.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <utility>

#include "shim/base/hash.h"
#include "shim/config/utf16.h"
#include "tracer/record/frame_guard.h"

namespace hbmshim::trace {
namespace {

constexpr int kInstructionBytes = 2;
constexpr std::size_t kLongestText = 4096;  // characters

template <typename Value>
Value field_of(const char* object, int offset) {
  Value value;
  std::memcpy(&value, object + offset, sizeof value);
  return value;
}

const char* pointer_in(const char* object, int offset) { return field_of<const char*>(object, offset); }

// Takes what Py_GetVersion says: "3.12.3 (main, ...". Structures change until the first release candidate.
const PythonLayout* layout_for(std::string_view version) {
  const std::string_view number = version.substr(0, version.find(' '));
  if (!number.starts_with("3.") || number.find_first_of("ab") != std::string_view::npos ||
      version.find("free-threading") != std::string_view::npos)
    return nullptr;
  int minor = 0;
  std::from_chars(number.data() + 2, number.data() + number.size(), minor);
  const auto* layout = std::ranges::find(kPythonLayouts, minor, &PythonLayout::minor);
  return layout != kPythonLayouts.end() ? layout : nullptr;
}

}  // namespace

std::optional<Interpreter> Interpreter::find(void* library) {
  std::optional<Interpreter> found;
  if (const auto version = reinterpret_cast<const char* (*)()>(dlsym(library, "Py_GetVersion"))) {
    found.emplace();
    found->code_type_ = dlsym(library, "PyCode_Type");
    found->thread_state_ =
        reinterpret_cast<decltype(thread_state_)>(dlsym(library, "PyGILState_GetThisThreadState"));
    found->line_of_ = reinterpret_cast<decltype(line_of_)>(dlsym(library, "PyCode_Addr2Line"));
    if (found->code_type_ != nullptr && found->thread_state_ != nullptr && found->line_of_ != nullptr)
      found->layout_ = layout_for(version());
    // Up to 3.12, a build that traces references has longer objects, and only such a build exports this.
    if (found->layout_ != nullptr && found->layout_->minor <= 12 &&
        dlsym(library, "_Py_ForgetReference") != nullptr)
      found->layout_ = nullptr;
    FrameGuard::prepare(library);
  }
  dlerror();  // NOLINT(concurrency-mt-unsafe): the program must not find our failures there
  return found;
}

const char* Interpreter::innermost() const {
  const char* thread = thread_state_();
  const char* frame = thread != nullptr ? pointer_in(thread, layout_->thread_frame) : nullptr;
  if (frame == nullptr || layout_->cframe_frame == PythonLayout::kAbsent) return frame;
  return pointer_in(frame, layout_->cframe_frame);
}

std::optional<Interpreter::Frame> Interpreter::next(const char*& cursor) const {
  const PythonLayout& layout = *layout_;
  while (cursor != nullptr) {
    const char* frame = std::exchange(cursor, pointer_in(cursor, layout.frame_previous));
    const int owner = layout.frame_owner != PythonLayout::kAbsent ? frame[layout.frame_owner] : 0;
    if (owner >= PythonLayout::kFirstOwnerOfEntryFrames) continue;
    // From 3.14 on, the lowest bit says whether the reference is counted.
    const auto* code =
        reinterpret_cast<const char*>(field_of<std::uintptr_t>(frame, layout.frame_code) & ~1ULL);
    if (code == nullptr || pointer_in(code, PythonLayout::kObjectType) != code_type_) break;
    if (layout.code_instructions == PythonLayout::kAbsent)
      return Frame{code, field_of<int>(frame, layout.frame_instruction) * kInstructionBytes};

    const auto instruction =
        static_cast<int>(pointer_in(frame, layout.frame_instruction) - (code + layout.code_instructions));
    if (owner == PythonLayout::kOwnedByGenerator ||
        instruction >= field_of<int>(code, layout.code_first_traceable) * kInstructionBytes)
      return Frame{code, instruction};
  }
  cursor = nullptr;
  return std::nullopt;
}

std::uint64_t Interpreter::identity(const Frame& frame) const {
  const std::uint64_t version = layout_->code_version != PythonLayout::kAbsent
                                    ? field_of<std::uint32_t>(frame.code, layout_->code_version)
                                    : 0;
  Hash hash = Hash().add(version << 32 | static_cast<std::uint32_t>(frame.instruction));
  if (version != 0) return hash.add(reinterpret_cast<std::uintptr_t>(frame.code)).value();

  const char* lines = pointer_in(frame.code, layout_->code_lines);
  return hash.add(string_at(frame.code, layout_->code_file).units)
      .add(string_at(frame.code, layout_->code_name).units)
      .add(field_of<std::uint32_t>(frame.code, layout_->code_first_line))
      .add({lines + PythonLayout::kBytesText, field_of<std::size_t>(lines, PythonLayout::kLength)})
      .value();
}

PythonFrame Interpreter::text_of(const Frame& frame) const {
  return {utf8_at(frame.code, layout_->code_file), utf8_at(frame.code, layout_->code_name),
          static_cast<std::uint32_t>(std::max(0, line_of_(frame.code, frame.instruction)))};
}

Interpreter::Text Interpreter::string_at(const char* object, int field) const {
  const char* string = pointer_in(object, field);
  const auto state = field_of<std::uint32_t>(string, PythonLayout::kStringState);
  const std::size_t width = state >> 2 & 7;
  const bool compact = (state >> 5 & 1) != 0;
  const bool ascii = (state >> 6 & 1) != 0;
  // An instance of a subclass of str keeps its text apart, and a pointer to it where the text would be.
  const char* units = !compact ? pointer_in(string, layout_->wide_text)
                               : string + (ascii ? layout_->ascii_text : layout_->wide_text);
  if (units == nullptr || (width != 1 && width != 2 && width != 4)) return {};
  return {{units, std::min(field_of<std::size_t>(string, PythonLayout::kLength), kLongestText) * width},
          width};
}

std::string Interpreter::utf8_at(const char* object, int field) const {
  const auto [units, width] = string_at(object, field);
  std::string text;
  for (std::size_t at = 0; at < units.size(); at += width) {
    std::uint32_t point = 0;
    std::memcpy(&point, units.data() + at, width);
    // Python spells each byte of a path that is not UTF-8 as a surrogate of its own.
    if (point >= 0xDC80 && point <= 0xDCFF) {
      text += static_cast<char>(point);
    } else {
      config::append_utf8(point, text);
    }
  }
  return text;
}

}  // namespace hbmshim::trace
