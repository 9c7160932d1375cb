#include "tools/report/site_json.h"

#include "tracer/format/names.h"

namespace hbmshim::report {
namespace {

void put_frame(const analysis::Frame& frame, Json& json) {
  json["language"] = frame.python ? "python" : "native";
  json["function"] = or_null(frame.function);
  json["file"] = or_null(frame.file);
  json["line"] = or_null(frame.line);
  if (frame.python) return;
  json["module"] = or_null(frame.module);
  json["offset"] = frame.offset;
  json["inlined"] = frame.inlined;
}

}  // namespace

Json frame_json(const analysis::Frame& frame) {
  Json json = {{"site", frame.text()}};
  put_frame(frame, json);
  return json;
}

Json site_json(const analysis::Stacks& stacks, analysis::StackId id) {
  const analysis::Stack& stack = stacks.stacks[id];
  return frame_json(stacks.frames[stack.folded[stack.own]]);
}

Json stack_json(const analysis::Stacks& stacks, analysis::StackId id, const Style& style) {
  const analysis::Stack& stack = stacks.stacks[id];
  Json json = {{"library", stack.library},
               {"python_missing", or_null(analysis::explain(stack.gap))},
               {"cut", stack.cut}};
  const std::span<const analysis::FrameId> shown =
      style.whole_stacks ? std::span(stack.frames) : std::span(stack.folded).subspan(stack.own);
  Json& frames = json["frames"] = Json::array();
  for (const analysis::FrameId frame : shown) put_frame(stacks.frames[frame], frames.emplace_back());
  return json;
}

Json amount_json(const analysis::Amount& amount) {
  return {{"bytes", amount.bytes},
          {"blocks", amount.blocks},
          {"taken_bytes", amount.taken},
          {"spilled_bytes", amount.spilled}};
}

Json sites_json(const analysis::Stacks& stacks, const std::vector<analysis::RankedSite>& sites,
                const Style& style) {
  const Style paths{.top = style.whole_stacks ? 0U : 1U};
  Json list = Json::array();
  for (const analysis::RankedSite& site : style.first_of(sites)) {
    Json& json = list.emplace_back(site_json(stacks, site.stacks.front().stack));
    json.update(amount_json(site.amount));
    for (const trace::Route route : site.routes) json["routes"].push_back(trace::name_of(route));
    json["stack_count"] = site.stacks.size();
    for (const analysis::RankedStack& one : paths.first_of(site.stacks)) {
      json["stacks"].emplace_back(amount_json(one.amount)).update(stack_json(stacks, one.stack, style));
    }
  }
  return list;
}

}  // namespace hbmshim::report
