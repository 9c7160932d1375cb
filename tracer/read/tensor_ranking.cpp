#include "tracer/read/tensor_ranking.h"

#include <algorithm>
#include <map>

namespace hbmshim::analysis {
namespace {

struct Node {
  TensorGroup group;
  std::uint64_t heaviest = 0;
  std::map<std::string, Node> parts;

  Node& add(const std::string& key, FrameId frame, const TensorUsage& usage, const Amount& amount) {
    Node& part = parts[key];
    if (part.group.amount.blocks == 0 || amount.bytes > part.heaviest) {
      part.heaviest = amount.bytes;
      part.group.frame = frame;
      part.group.stack = usage.stack;
    }
    part.group.amount += amount;
    part.group.kinds[usage.kind] += amount.bytes;
    return part;
  }

  std::vector<TensorGroup> ranked() {  // NOLINT(misc-no-recursion): three levels
    std::vector<TensorGroup> groups;
    groups.reserve(parts.size());
    for (auto& [key, part] : parts) groups.emplace_back(part.group).parts = part.ranked();
    std::ranges::stable_sort(groups, std::greater(), [](const TensorGroup& one) { return one.amount.bytes; });
    return groups;
  }
};

}  // namespace

std::vector<TensorGroup> rank_tensors(const Stacks& stacks, const TensorSummary& tensors,
                                      Amount TensorUsage::*measure, std::optional<std::int32_t> device) {
  Node all;
  for (const TensorUsage& usage : tensors.usages) {
    const Amount& amount = usage.*measure;
    if (amount.blocks == 0 || usage.device != device.value_or(usage.device)) continue;
    const Stack& stack = stacks.stacks[usage.stack];
    Node& site = all.add(stacks.sites[stack.site].key, stack.folded[stack.own], usage, amount);
    if (stack.inner == stack.own) continue;
    const FrameId id = stack.folded[stack.inner];
    const Frame& inner = stacks.frames[id];
    site.add(inner.file + "\n" + inner.function, id, usage, amount)
        .add(std::to_string(inner.line), id, usage, amount);
  }
  return all.ranked();
}

}  // namespace hbmshim::analysis
