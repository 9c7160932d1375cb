#include "tools/html/stack_table.h"

namespace hbmshim::html {

std::size_t StackTable::use(analysis::StackId stack) {
  const auto [entry, is_new] = indexes_.try_emplace(stack, used_.size());
  if (is_new) used_.push_back(stack);
  return entry->second;
}

void StackTable::write(exports::JsonWriter& json, const analysis::Stacks& stacks,
                       const analysis::SourceText& sources) const {
  std::unordered_map<analysis::FrameId, std::size_t> frame_indexes;
  std::vector<analysis::FrameId> frames;
  json.list("stacks", used_, [&](analysis::StackId id) {
    const analysis::Stack& stack = stacks.stacks[id];
    json.begin_object().field("site", stack.site).field("own", stack.own).field("inner", stack.inner);
    json.list("frames", stack.folded, [&](analysis::FrameId frame) {
      const auto [entry, is_new] = frame_indexes.try_emplace(frame, frames.size());
      if (is_new) frames.push_back(frame);
      json.value(entry->second);
    });
    json.field("library", shortened(stack.library)).field("gap", analysis::explain(stack.gap));
    json.field("cut", stack.cut).end_object();
  });
  json.list("frames", frames, [&](analysis::FrameId id) {
    const analysis::Frame& frame = stacks.frames[id];
    // A frame without a name is called by its module already.
    const std::string& place = !frame.file.empty() || frame.function.empty() ? frame.file : frame.module;
    json.begin_object().field("name", shortened(frame.name())).field("file", shortened(place));
    if (const std::string source = sources.of(frame); !source.empty()) json.field("source", source);
    json.field("line", frame.line).field("user", frame.role == analysis::Role::kUser).end_object();
  });
}

std::string shortened(std::string_view text) {
  constexpr std::size_t kEachEnd = 250;
  if (text.size() <= 2 * kEachEnd) return std::string(text);
  const auto character_at = [text](std::size_t place) {
    while (place > 0 && (text[place] & 0xc0) == 0x80) --place;
    return place;
  };
  return std::string(text.substr(0, character_at(kEachEnd)))
      .append("…")
      .append(text.substr(character_at(text.size() - kEachEnd)));
}

}  // namespace hbmshim::html
